#include "tests/simulation/play.hpp"

#include <unistd.h>

#include <utility>

#include "tests/simulation/kernel/plain_files.hpp"
#include "tests/simulation/programs/program.hpp"

namespace usersmc::simulation {
namespace {

process& start_process(int end, image* engine) {
    process& made = os->spawn(end, engine);
    file& standard = os->make<terminal>();
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) made.install(standard, false);
    return made;
}

/// Those that come from outside the programs.
void inflict(const disturbance& what, const std::array<program*, 2>& programs, const ledger& books) {
    cpu->sleep_until([&] {
        return books.bytes_moved() >= what.after_bytes && std::ranges::all_of(programs, &program::is_set_up);
    });
    cpu->sleep_for(what.delay);
    process& victim = programs.at(static_cast<std::size_t>(what.end))->worker();
    if (what.what == disturbance::kind::kill) return os->kill(victim);
    bool& state = what.what == disturbance::kind::stop ? victim.is_stopped : os->is_short_of_memory;
    const char* name = disturbance_names.at(static_cast<std::size_t>(what.what));
    trace("%s begins for process %d", name, victim.pid);
    state = true;
    os->was_short_of_memory = os->was_short_of_memory || os->is_short_of_memory;
    cpu->sleep_for(what.lasts);
    state = false;
    trace("%s ends", name);
}

}  // namespace

result play(const plan& script, std::uint64_t seed, const std::array<image*, 2>& engines) {
    if (is_tracing) script.print();
    scheduler threads{seed};
    kernel model{script.host};
    ledger books;
    books.switches_early = has_engine && script.environment[2] == std::string_view{"SMC_SWITCH=early"};
    cpu = &threads;
    os = &model;
    char** const own_environment = std::exchange(environ, const_cast<char**>(script.environment.data()));
    threads.on_silence = [&](duration length) { books.note_silence(length); };

    const std::array homes{&start_process(program::client, engines[0]),
                           &start_process(program::server, engines[1])};
    program client{script, program::client, books, *homes[0]};
    program server{script, program::server, books, *homes[1]};
    const std::array programs{&client, &server};
    for (std::size_t i = 0; i < 2 * script.connections.size(); ++i) {
        const std::string name = (i % 2 == 0 ? "client " : "server ") + std::to_string(i / 2);
        const bytes stream = test_data().subspan(threads.chance().below(test_data().size() / 4));
        account& added = books.accounts.emplace_back(name, stream, *homes[i % 2]);
        programs[i % 2]->add(script.connections[i / 2], added, threads.chance().next());
        if (i % 2 == 0) continue;
        added.pair_with(books.accounts[i - 1]);
        books.accounts[i - 1].pair_with(added);
    }
    threads.start(*homes[0], [&] { client.run(server); });
    threads.start(*homes[1], [&] { server.run(client); });

    address_space outside;
    for (const disturbance& each : script.disturbances) {
        if (!each.is_programs_own()) threads.start(outside, [&] { inflict(each, programs, books); });
    }
    threads.start(outside, [&] {
        threads.sleep_until([&] { return std::ranges::all_of(model.processes, &process::is_dead); });
        threads.finish();
    });
    threads.run();

    environ = own_environment;
    cpu = nullptr;
    os = nullptr;
    result outcome{.failure = threads.failure(), .turns = threads.turns()};
    for (const account& each : books.accounts) outcome.received += each.received();
    outcome.on_lanes = outcome.received - std::min(outcome.received, model.read_from_tcp);
    return outcome;
}

}  // namespace usersmc::simulation
