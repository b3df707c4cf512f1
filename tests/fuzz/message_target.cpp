#include "core/negotiate/messages.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/unit/wire/samples.hpp"

namespace usersmc::fuzz {
namespace {

/// What decodes must encode to something that decodes as the same type, and has the same length.
void run_message(input data) {
    const auto first = message::decode(data);
    const auto* body = std::get_if<message::body>(&first);
    if (body == nullptr) return;
    const bytes encoded = message::encode(*body);
    const auto second = message::decode(encoded);
    const auto* again = std::get_if<message::body>(&second);
    expect(again != nullptr && again->index() == body->index() &&
           message::encode(*again).size() == encoded.size());
}

std::vector<bytes> message_seeds() {
    std::vector<bytes> all;
    for (const message::body& body : std::initializer_list<message::body>{
             message::hello{}, message::invite{}, message::challenge{}, message::nonce_port{},
             message::nonce_echo{}, message::absent{}, shm::note{}}) {
        all.push_back(message::encode(body));
    }
    for (const clc::message& content : samples::clc_messages()) {
        all.push_back(message::encode(message::clc_envelope{{}, content}));
    }
    return all;
}

const target message_target{"messages", run_message, message_seeds};

}  // namespace
}  // namespace usersmc::fuzz
