// A plug-in that is linked with liburing and libaio. Each function sets up, sends, and returns the count.
#include <libaio.h>
#include <liburing.h>

#pragma GCC visibility push(default)
extern "C" {

long send_by_ring(int fd, void* bytes, size_t size) {
    io_uring ring{};
    if (const int error = io_uring_queue_init(1, &ring, 0); error < 0) return error;
    io_uring_prep_send(io_uring_get_sqe(&ring), fd, bytes, size, 0);
    io_uring_submit(&ring);
    io_uring_cqe* done = nullptr;
    const int error = io_uring_wait_cqe(&ring, &done);
    return error < 0 ? error : done->res;
}

long send_by_context(int fd, void* bytes, size_t size) {
    io_context_t context{};
    if (const int error = io_queue_init(1, &context); error < 0) return error;
    iocb request{};
    iocb* list = &request;
    io_prep_pwrite(&request, fd, bytes, size, 0);
    io_event done{};
    if (io_submit(context, 1, &list) != 1 || io_getevents(context, 1, 1, &done, nullptr) != 1) return -1;
    return static_cast<long>(done.res);
}
}
