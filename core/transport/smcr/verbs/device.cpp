#include "core/transport/smcr/verbs/device.hpp"

#include <fcntl.h>

#include <span>

#include "base/hidden_fd.hpp"
#include "base/loader_gate.hpp"
#include "base/sys.hpp"

namespace usersmc::verbs {
namespace {

/// libibverbs reads its descriptors from these public fields each time, so they can be renumbered.
bool hide(int& fd) noexcept {
    fd = hidden_fd::lift(fd);
    return fd >= 0 && sys::call(SYS_fcntl, fd, F_SETFL, O_NONBLOCK) == 0;
}

/// It holds a lock of the library's, and loads the providers.
ibv_device** list_devices(int& count) noexcept {
    const loader_gate no_fork;
    return ibv().get_device_list(&count);
}

}  // namespace

std::shared_ptr<device> device::open(reactor& loop, interrupts& takers, const std::string& name,
                                     reactor::callback on_event, std::string& why_not) {
    int count = 0;
    const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list{list_devices(count),
                                                                    ibv().free_device_list};
    why_not = "libibverbs does not list it: is its provider installed, and /dev/infiniband there?";
    for (ibv_device* each : std::span{list.get(), list ? static_cast<std::size_t>(count) : 0}) {
        if (name != each->name) continue;
        std::shared_ptr<device> opened{new device{takers}};
        why_not = opened->attach(each);
        if (!why_not.empty()) return nullptr;
        if (const int error = takers.add(opened->completions_)) {
            why_not = failure_of("starting a thread for its interrupts", error);
            return nullptr;
        }
        device* self = opened.get();
        self->on_event_ = std::move(on_event);
        self->events_.emplace(loop, self->context_->async_fd, [self] { self->read_events(); });
        return opened;
    }
    return nullptr;
}

std::string device::attach(ibv_device* which) {
    const descriptor_guard guard;
    context_ = ibv().open_device(which);
    if (context_ == nullptr) return failure_of("ibv_open_device", errno);
    if (!hide(context_->cmd_fd) || !hide(context_->async_fd)) return failure_of("ibv_open_device", EMFILE);
    if (const int error = ibv().query_device(context_, &attributes_))
        return failure_of("ibv_query_device", error);
    completions_ = ibv().create_comp_channel(context_);
    if (completions_ == nullptr) return failure_of("ibv_create_comp_channel", errno);
    return hide(completions_->fd) ? "" : failure_of("ibv_create_comp_channel", EMFILE);
}

device::~device() {
    if (completions_ != nullptr) takers_.remove(completions_);
    events_.reset();
    const descriptor_guard guard;
    if (completions_ != nullptr) {
        hidden_fd::forget(completions_->fd);
        ibv().destroy_comp_channel(completions_);
    }
    if (context_ != nullptr) {
        hidden_fd::forget(context_->cmd_fd);
        hidden_fd::forget(context_->async_fd);
        ibv().close_device(context_);
    }
}

// A queue pair's own errors need nothing here: they flush its receives, which its completion queue shows.
void device::read_events() {
    const auto keep = shared_from_this();
    ibv_async_event event{};
    bool changed = false;
    while (ibv().get_async_event(context_, &event) == 0) {
        const ibv_event_type type = event.event_type;
        ibv().ack_async_event(&event);
        if (type == IBV_EVENT_DEVICE_FATAL) return die();
        changed |=
            type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_GID_CHANGE;
    }
    if (errno != EAGAIN && errno != EINTR) return die();
    if (changed) on_event_();
}

void device::die() {
    dead_ = true;
    events_.reset();
    on_event_();
}

}  // namespace usersmc::verbs
