#include "tests/simulation/kernel/kernel.hpp"

#include <linux/futex.h>

#include <utility>

namespace usersmc::simulation {
namespace {

constexpr int first_pid = 100;

}  // namespace

long process::install(file& opened, bool closes_on_exec, std::size_t lowest) {
    std::size_t fd = lowest;
    while (find(static_cast<long>(fd)) != nullptr) ++fd;
    if (fd >= open_files.rlim_cur) return -EMFILE;
    if (fd >= descriptors.size()) descriptors.resize(fd + 1);
    descriptors[fd] = {&opened, closes_on_exec};
    opened.acquire();
    return static_cast<long>(fd);
}

long process::close(long fd) {
    if (find(fd) == nullptr) return -EBADF;
    const auto holder = os->whole_file_locks.find(find(fd));
    if (holder != os->whole_file_locks.end() && holder->second == this) os->whole_file_locks.erase(holder);
    std::exchange(descriptors[fd], {}).open->release();
    return 0;
}

kernel::kernel(const tuning& chosen) : settings{chosen} {
    shared_memory().discard();
}

arena& kernel::shared_memory() {
    static arena memory{std::size_t{1} << 30};
    return memory;
}

process& kernel::spawn(int network_namespace, image* engine) {
    process& made = processes.emplace_back();
    made.pid = first_pid + static_cast<int>(processes.size()) - 1;
    made.engine = engine;
    made.network_namespace = network_namespace;
    return made;
}

process* kernel::find_process(long pid) noexcept {
    const auto index = static_cast<std::size_t>(pid - first_pid);
    return index < processes.size() ? &processes[index] : nullptr;
}

process& kernel::fork(std::function<void()> body) {
    const process& parent = caller();
    process& child = spawn(parent.network_namespace, parent.engine);
    child.parent = parent.pid;
    child.open_files = parent.open_files;
    child.descriptors = parent.descriptors;
    for (const descriptor& each : child.descriptors) {
        if (each.open != nullptr) each.open->acquire();
    }
    child.mappings = parent.mappings;
    std::erase_if(child.mappings, [](const shared_mapping& each) { return !each.is_inherited; });
    trace("forks %d", child.pid);
    if (child.engine != nullptr) {
        cpu->start_forked(child, child.engine->entries().after_fork_in_child, std::move(body));
    } else {
        cpu->start(child, std::move(body));
    }
    return child;
}

void kernel::kill(process& victim) {
    if (std::exchange(victim.is_dying, true)) return;
    victim.was_killed = cpu->current().space != &victim;
    trace("process %d ends", victim.pid);
    for (thread& each : cpu->threads()) {
        if (each.space != &victim || std::exchange(each.has_ended, true)) continue;
        task& ended = task_of(each);
        ended.futex = nullptr;
        if (ended.has_just_set_linger) victim.died_setting_linger = true;
        if (ended.robust_futex != nullptr &&
            (*ended.robust_futex & FUTEX_TID_MASK) == static_cast<unsigned>(each.id))
            *ended.robust_futex = FUTEX_OWNER_DIED;
        for (file* used : std::exchange(ended.in_use, {})) used->release();
    }
    // Others run while the descriptors are closed one by one.
    instant when = cpu->now() + cpu->chance().up_to(500us);
    const bool ascends = cpu->chance().one_in(2);
    for (std::size_t i = 0; i < victim.descriptors.size(); ++i) {
        const auto fd = static_cast<long>(ascends ? i : victim.descriptors.size() - 1 - i);
        if (victim.find(fd) != nullptr)
            cpu->at(when += cpu->chance().up_to(50us), [&victim, fd] { victim.close(fd); });
    }
    cpu->at(when, [this, &victim] {
        std::erase_if(locks, [&](const byte_lock& each) { return each.owner == &victim; });
        victim.is_dead = true;
    });
    if (cpu->current().has_ended) cpu->switch_threads();
}

file* kernel::use(long fd) {
    file* found = caller().find(static_cast<int>(fd));
    if (found == nullptr) return nullptr;
    found->acquire();
    task_of(cpu->current()).in_use.push_back(found);
    return found;
}

bool kernel::is_mapped(const volatile void* address) {
    return !shared_memory().contains(address) ||
           std::ranges::any_of(caller().mappings, [&](const shared_mapping& each) {
               return address >= each.range.data() && address < each.range.data() + each.range.size();
           });
}

bytes test_data() {
    static const std::vector<std::uint64_t> words = [] {
        std::vector<std::uint64_t> made(std::size_t{1} << 19);
        std::ranges::generate(made, [chance = dice{}]() mutable { return chance.next(); });
        return made;
    }();
    return std::as_bytes(std::span{words});
}

}  // namespace usersmc::simulation
