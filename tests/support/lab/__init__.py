"""QEMU guests that run the host's files on Debian's 6.12 kernel, with software RDMA. See docs/lab.md."""
