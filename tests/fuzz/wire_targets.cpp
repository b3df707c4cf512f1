#include "core/inband/dialogue.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/unit/wire/samples.hpp"

namespace usersmc::fuzz {
namespace {

template <class Messages>
std::vector<bytes> encoded(const Messages& messages) {
    std::vector<bytes> all;
    for (const auto& message : messages) all.push_back(samples::encoded(message));
    return all;
}

/// Whatever decodes must encode, and decode again to the same value.
template <auto Decode>
void round_trip(input data) {
    if (const auto message = Decode(data)) expect(Decode(samples::encoded(*message)) == message);
}

void run_llc(input data) {
    const auto message = llc::decode(data);
    if (message && !std::holds_alternative<llc::unknown>(message->body)) round_trip<llc::decode>(data);
}

void run_cdc(input data) {
    round_trip<cdc::decode>(data);
    const auto message = cdc::decode(data);
    constexpr std::uint32_t ring = 16384;
    if (!message || message->consumer.offset >= ring) return;
    const std::uint64_t from = std::uint64_t{message->consumer.wrap} * ring + message->consumer.offset;
    if (const auto ahead = cdc::distance(message->consumer, message->producer, ring)) {
        expect(*ahead <= ring && cdc::cursor_at(from + *ahead, ring) == message->producer);
    }
}

struct checked_output final : inband::dialogue::output {
    bool is_pristine() noexcept override { return true; }
    void write(input written) noexcept override {
        expect(inband::read_frame(written, true).length == written.size());
    }
};

/// A byte of roles and a byte of pace, then the peer's stream. The exchange must end, and in time.
void run_dialogue(input data) {
    const unsigned roles = take_byte(data);
    const std::size_t pace = take_byte(data) + 1;
    const bool is_client = (roles & 1U) != 0;
    const bool kernel_peer = (roles & 2U) != 0;
    const duration pause = (roles >> 4U) * 200ms;
    checked_output socket;
    instant now{};
    inband::dialogue talk{socket, is_client, kernel_peer, now};
    if (is_client && kernel_peer) talk.send(clc::proposal{}, now);
    if (!is_client && !kernel_peer) talk.greet({}, now);
    for (std::size_t arrived = 0, rounds = data.size() + 8; rounds > 0; --rounds) {
        now += arrived == data.size() ? inband::step_limit : pause;
        arrived = std::min(arrived + pace, data.size());
        const auto step = talk.advance(data.first(arrived), (roles & 4U) != 0 && arrived == data.size(), now);
        expect(step.consumed <= arrived);
        data = data.subspan(step.consumed);
        arrived -= step.consumed;
        if (!step.turn) continue;
        if (step.turn->signal) {
            talk.send(clc::proposal{}, now);
        } else if (step.turn->holds<clc::proposal>()) {
            talk.send(clc::smcr_accept{}, now);
        } else {
            if (is_client) talk.send(clc::smcr_confirm{}, now);
            if ((roles & 8U) == 0) talk.agree(now);
        }
    }
    expect(talk.result().has_value() && talk.deadline() == never);
}

std::vector<bytes> dialogue_seeds() {
    const bytes greeting = as_seed(clc::encode_signal({}).bytes());
    const bytes agreed = as_seed(clc::encode_signal({clc::signal::type::agreed}).bytes());
    const bytes meet = as_seed(clc::encode_signal({clc::signal::type::meet}).bytes());
    const bytes card = as_seed(clc::encode_signal({clc::signal::type::card}).bytes());
    const bytes proposal = samples::encoded(clc::proposal{});
    const bytes accept = samples::encoded(clc::smcr_accept{});
    const bytes confirm = samples::encoded(clc::smcr_confirm{});
    const bytes decline = samples::encoded(clc::decline{});
    const auto seed = [](std::uint8_t roles, std::initializer_list<bytes> stream) {
        bytes all{std::byte{roles}, std::byte{40}};
        for (const bytes& part : stream) all.insert(all.end(), part.begin(), part.end());
        return all;
    };
    return {seed(0, {card, proposal, confirm, agreed}),
            seed(0, {card, meet}),
            seed(1, {greeting, accept, agreed}),
            seed(1, {greeting, decline}),
            seed(3, {accept}),
            seed(2, {proposal, confirm, decline})};
}

const target clc_target{"clc", round_trip<clc::decode>, [] { return encoded(samples::clc_messages()); }};
const target llc_target{"llc", run_llc, [] { return encoded(samples::llc_messages()); }};
const target cdc_target{"cdc", run_cdc, [] {
                            return encoded(std::array{samples::cdc_message(), cdc::message{}});
                        }};
const target dialogue_target{"dialogue", run_dialogue, dialogue_seeds};

}  // namespace
}  // namespace usersmc::fuzz
