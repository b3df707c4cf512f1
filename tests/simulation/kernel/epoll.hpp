#pragma once
#include <sys/epoll.h>

#include <list>

#include "tests/simulation/kernel/file.hpp"

namespace usersmc::simulation {

class epoll_file;

struct epoll_item {
    epoll_file* set;
    file* watched;
    int fd;
    epoll_event interest;
    bool is_queued = false;
};

/// As in Linux, a notification queues an item, and a wait asks the files of the queued ones what is true now.
class epoll_file final : public file {
public:
    unsigned events() override;
    long control(int operation, int fd, file& watched, const epoll_event* event);
    long wait(std::span<epoll_event> room, instant deadline);

    void queue(epoll_item& item);
    void remove(epoll_item& item);

private:
    void close() override;

    std::list<epoll_item> items_;
    std::deque<epoll_item*> ready_;
};

}  // namespace usersmc::simulation
