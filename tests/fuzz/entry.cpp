// libFuzzer's entry points. One program holds every target, and libFuzzer leaves "--" arguments to it.
#include <cstdint>
#include <fstream>
#include <iostream>

#include "tests/fuzz/target.hpp"

using usersmc::fuzz::target;

namespace {

std::vector<const target*>& all_targets() {
    static std::vector<const target*> targets;
    return targets;
}

const target* chosen = nullptr;

void write_seeds(const std::string& directory) {
    int number = 0;
    for (const auto& seed : chosen->seeds()) {
        std::ofstream{directory + "/seed-" + std::to_string(++number)} << usersmc::fuzz::as_text(seed);
    }
}

}  // namespace

target::target(std::string_view target_name, void (*runner)(input), std::vector<bytes> (*seeder)())
    : name{target_name}, run{runner}, seeds{seeder} {
    all_targets().push_back(this);
}

/// `--target=NAME [--seed=DIRECTORY]`. With no known target, lists them and exits.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
    for (const std::string argument : std::span{*argv, static_cast<std::size_t>(*argc)}) {
        for (const target* each : all_targets()) {
            if (argument == "--target=" + std::string{each->name}) chosen = each;
        }
        if (chosen != nullptr && argument.starts_with("--seed=")) write_seeds(argument.substr(7));
    }
    if (chosen != nullptr) return 0;
    for (const target* each : all_targets()) std::cout << each->name << '\n';
    std::exit(*argc > 1 ? 2 : 0);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen->run(std::as_bytes(std::span{data, size}));
    return 0;
}
