// Either end of a test of how two ends are paired. Each test's file says what else it takes and prints.
// usage: pairing test=twins|flow|saved_syn|watched end=server|client [address=SERVER] [NAME=VALUE...]
#include <csignal>

#include "tests/pairing/pairing.hpp"

int main(int, char** argv) {
    using namespace pairing;
    const arguments given{argv};
    const std::string_view test = given.text("test", "");
    const bool is_client = std::string_view{given.text("end", "")} == "client";
    std::signal(SIGPIPE, SIG_IGN);
    allow_many_descriptors();
    if (test == "twins") {
        (is_client ? connect_twins : serve_twins)(given);
    } else if (test == "flow") {
        flow(given, is_client);
    } else if (test == "saved_syn") {
        saved_syn(given, is_client);
    } else if (test == "watched") {
        watched(given, is_client);
    } else {
        fail("no such test");
    }
}
