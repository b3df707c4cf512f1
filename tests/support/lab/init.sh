#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: lays a scratch file system over the host's root, and hands over to the agent.
set -e
/bin/busybox --install -s /bin
# shellcheck source=/dev/null
. /settings
for module in /modules/*; do insmod "$module"; done

nine_p=trans=virtio,version=9p2000.L,msize=512000
mkdir /host /scratch /guest
mount -t 9p -o "$nine_p,ro,cache=loose" host /host
mount -t tmpfs -o mode=755 scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work guest /guest

mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t cgroup2 cgroup /guest/sys/fs/cgroup
mount -t bpf bpf /guest/sys/fs/bpf
mount -t tracefs trace /guest/sys/kernel/tracing
mount -t devtmpfs dev /guest/dev
mkdir -p /guest/dev/shm /guest/dev/pts /guest/etc/modprobe.d
mount -t tmpfs shm /guest/dev/shm
mount -t devpts pts /guest/dev/pts
mount -t tmpfs -o mode=755 run /guest/run
mount -t tmpfs none /guest/etc/modprobe.d
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr

# libibverbs loads every driver that is listed here, which takes seconds under emulation.
mkdir -p /guest/etc/libibverbs.d
mount -t tmpfs -o mode=755 none /guest/etc/libibverbs.d
for driver in rxe siw; do echo "driver $driver" >"/guest/etc/libibverbs.d/$driver.driver"; done

mkdir -p "/guest/usr/lib/modules/${release:?}"
mount -o bind "/guest${modules:?}" "/guest/usr/lib/modules/$release"
if [ -n "${shared:-}" ]; then mount -t 9p -o "$nine_p" shared "/guest$shared"; fi

# The shell stays as process 1, to reap orphans.
# shellcheck disable=SC2016
exec switch_root /guest /bin/sh -c '/usr/bin/python3 -IS "$0"; busybox poweroff -f' "${agent:?}"
