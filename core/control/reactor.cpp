#include "core/control/reactor.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace usersmc {
namespace asio = boost::asio;
using descriptor = asio::posix::stream_descriptor;

struct reactor::state {
    asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
    asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
    // Makes Asio open its descriptors now, where a failure can be reported.
    asio::steady_timer first_user{context};
};

reactor::reactor() : state_{std::make_unique<state>()} {}
reactor::~reactor() = default;

void reactor::run() {
    state_->context.restart();
    state_->context.run();
}

void reactor::stop() {
    state_->context.stop();
}

void reactor::defer(callback task) {
    asio::post(state_->context, std::move(task));
}

struct fd_watch::state : std::enable_shared_from_this<state> {
    state(asio::io_context& context, int fd, reactor::callback callback)
        : watched{context, fd}, on_readable{std::move(callback)} {}

    /// A wait re-arms the descriptor in Asio's epoll set, so bytes that were left unread call back again.
    void wait() {
        watched.async_wait(descriptor::wait_read,
                           [self = shared_from_this()](boost::system::error_code error) {
                               if (error || !self->watched.is_open()) return;
                               self->on_readable();
                               if (self->watched.is_open()) self->wait();
                           });
    }

    descriptor watched;
    reactor::callback on_readable;
};

fd_watch::fd_watch(reactor& loop, int fd, reactor::callback on_readable)
    : state_{std::make_shared<state>(loop.backend().context, fd, std::move(on_readable))} {
    try {
        state_->wait();
    } catch (...) {
        state_->watched.release();
        throw;
    }
}

fd_watch::~fd_watch() {
    state_->watched.release();
}

void fd_watch::when_writable(reactor::callback on_writable) {
    state_->watched.async_wait(descriptor::wait_write, [self = state_, task = std::move(on_writable)](
                                                           boost::system::error_code error) {
        if (!error && self->watched.is_open()) task();
    });
}

struct timer::state {
    state(asio::io_context& context, reactor::callback callback)
        : clock{context}, on_expiry{std::move(callback)} {}

    asio::steady_timer clock;
    reactor::callback on_expiry;
    instant deadline = never;
    /// Cancelling does not stop a handler that Asio has already queued; this does.
    std::uint64_t generation = 0;
};

timer::timer(reactor& loop, reactor::callback on_expiry)
    : state_{std::make_shared<state>(loop.backend().context, std::move(on_expiry))} {}

timer::~timer() {
    ++state_->generation;
    boost::system::error_code ignored;
    state_->clock.cancel(ignored);
}

void timer::expire_at(instant deadline) {
    const std::uint64_t generation = ++state_->generation;
    state_->deadline = deadline;
    state_->clock.expires_at(deadline);
    if (deadline == never) return;
    state_->clock.async_wait([self = state_, generation](boost::system::error_code /*error*/) {
        if (self->generation != generation) return;
        self->deadline = never;
        self->on_expiry();
    });
}

instant timer::deadline() const noexcept {
    return state_->deadline;
}

}  // namespace usersmc
