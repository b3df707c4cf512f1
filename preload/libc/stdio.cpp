// libc does these calls' I/O through its own internal functions, where we cannot follow.
#include "core/engine/calls/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/loans.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

namespace {

void give_to_stdio(int fd, std::string_view call) {
    if (table.find(fd) != nullptr && called_by_program()) inside([&] { escape::to_stdio(fd, call); });
}

void give_to_aio(const aiocb* request) {
    if (request != nullptr && table.find(request->aio_fildes) != nullptr && called_by_program())
        inside([&] { escape::descriptor(request->aio_fildes, diag::reason::escaped_io_uring, "POSIX AIO"); });
}

/// `close()` flushes the stream after its descriptor has left the table.
template <class Close>
auto close_stream(FILE* stream, Close close) {
    const int errno_before = errno;
    const int fd = stream != nullptr ? fileno_unlocked(stream) : -1;
    const loans::stdio_passage flushing{table.find(fd) != nullptr};
    calls::before_closing(fd);
    errno = errno_before;
    return close();
}

}  // namespace

USERSMC_EXPORT FILE* fdopen(int fd, const char* mode) noexcept {
    give_to_stdio(fd, "fdopen");
    return real::fdopen(fd, mode);
}

USERSMC_EXPORT int fclose(FILE* stream) {
    return close_stream(stream, [&] { return real::fclose(stream); });
}

USERSMC_EXPORT FILE* freopen(const char* path, const char* mode, FILE* stream) {
    return close_stream(stream, [&] { return real::freopen(path, mode, stream); });
}
USERSMC_ALIAS(freopen64, freopen);

USERSMC_EXPORT int vdprintf(int fd, const char* format, va_list arguments) {
    give_to_stdio(fd, "dprintf");
    return real::vdprintf(fd, format, arguments);
}

USERSMC_EXPORT int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments) {
    give_to_stdio(fd, "dprintf");
    return real::__vdprintf_chk(fd, flag, format, arguments);
}

USERSMC_EXPORT int dprintf(int fd, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int result = vdprintf(fd, format, arguments);
    va_end(arguments);
    return result;
}

USERSMC_EXPORT int __dprintf_chk(int fd, int flag, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int result = __vdprintf_chk(fd, flag, format, arguments);
    va_end(arguments);
    return result;
}

USERSMC_EXPORT int aio_read(aiocb* request) noexcept {
    give_to_aio(request);
    return real::aio_read(request);
}
USERSMC_ALIAS(aio_read64, aio_read);

USERSMC_EXPORT int aio_write(aiocb* request) noexcept {
    give_to_aio(request);
    return real::aio_write(request);
}
USERSMC_ALIAS(aio_write64, aio_write);

USERSMC_EXPORT int lio_listio(int mode, aiocb* const requests[], int count, sigevent* done) noexcept {
    for (int i = 0; i < count; ++i) give_to_aio(requests[i]);
    return real::lio_listio(mode, requests, count, done);
}
USERSMC_ALIAS(lio_listio64, lio_listio);
