#include "tests/simulation/kernel/epoll.hpp"

namespace usersmc::simulation {
namespace {

constexpr unsigned triggers = EPOLLET | EPOLLONESHOT;

unsigned due_events(const epoll_item& item) {
    return item.watched->events() & item.interest.events;
}

}  // namespace

void file::release() {
    if (--references_ > 0) return;
    while (!watchers.empty()) watchers.back()->set->remove(*watchers.back());
    for (; !backlog.empty(); backlog.pop_front()) backlog.front()->release();
    close();
}

void file::notify(unsigned changed) {
    for (epoll_item* item : watchers) {
        if ((item->interest.events & ~triggers & changed) != 0) item->set->queue(*item);
    }
}

void epoll_file::queue(epoll_item& item) {
    if (!item.is_queued) ready_.push_back(&item);
    item.is_queued = true;
    notify(readable);
}

void epoll_file::remove(epoll_item& item) {
    std::erase(ready_, &item);
    std::erase(item.watched->watchers, &item);
    items_.remove_if([&](const epoll_item& each) { return &each == &item; });
}

void epoll_file::close() {
    while (!items_.empty()) remove(items_.front());
}

unsigned epoll_file::events() {
    for (; !ready_.empty(); ready_.pop_front()) {
        if (due_events(*ready_.front()) != 0) return readable;
        ready_.front()->is_queued = false;
    }
    return 0;
}

long epoll_file::control(int operation, int fd, file& watched, const epoll_event* event) {
    auto item = std::ranges::find_if(
        items_, [&](const epoll_item& each) { return each.fd == fd && each.watched == &watched; });
    if (operation == EPOLL_CTL_ADD) {
        if (item != items_.end()) return -EEXIST;
        item = items_.insert(item, {this, &watched, fd, {}});
        watched.watchers.push_back(&*item);
    }
    if (item == items_.end()) return -ENOENT;
    if (operation == EPOLL_CTL_DEL) {
        remove(*item);
        return 0;
    }
    item->interest = *event;
    item->interest.events |= EPOLLERR | EPOLLHUP;
    if (due_events(*item) != 0 && !item->is_queued) queue(*item);
    return 0;
}

long epoll_file::wait(std::span<epoll_event> room, instant deadline) {
    if (!cpu->sleep_until([this] { return events() != 0; }, deadline)) return 0;
    std::size_t count = 0;
    for (std::size_t left = ready_.size(); left > 0 && count < room.size(); --left) {
        epoll_item& item = *ready_.front();
        ready_.pop_front();
        const unsigned due = due_events(item);
        item.is_queued = due != 0 && (item.interest.events & triggers) == 0;
        if (item.is_queued) ready_.push_back(&item);
        if (due == 0) continue;
        room[count++] = {due, item.interest.data};
        if ((item.interest.events & EPOLLONESHOT) != 0) item.interest.events &= triggers;
    }
    return static_cast<long>(count);
}

}  // namespace usersmc::simulation
