#include "tests/simulation/programs/talker.hpp"

#include <optional>
#include <utility>

#include "tests/simulation/programs/system.hpp"

namespace usersmc::simulation {
namespace {

constexpr std::size_t largest_piece = 65536;

std::array<iovec, 2> halves(bytes whole) noexcept {
    auto* start = const_cast<std::byte*>(whole.data());
    return {{{start, whole.size() / 2}, {start + whole.size() / 2, whole.size() - whole.size() / 2}}};
}

const message& message_at(const end_plan& writer, std::size_t offset) noexcept {
    return *std::ranges::upper_bound(writer.messages, offset, {}, &message::end);
}

template <class Call>
bool has(const std::vector<Call>& calls, Call wanted) noexcept {
    return std::ranges::find(calls, wanted) != calls.end();
}

}  // namespace

talker::talker(const end_plan& own_script, const end_plan& peers, account& own, ledger& books,
               std::uint64_t seed)
    : script{own_script}, record{own}, peers_{peers}, books_{books}, chance_{seed} {}

void talker::prepare() {
    if (has(script.send_calls, send_call::sendfile)) file_ = must(SYS_openat, AT_FDCWD, "data", O_CLOEXEC);
    if (has(script.send_calls, send_call::splice)) must(SYS_pipe2, sending_pipe_.data(), O_CLOEXEC);
    if (has(script.receive_calls, receive_call::splice)) must(SYS_pipe2, receiving_pipe_.data(), O_CLOEXEC);
}

bool talker::wants_input() const noexcept {
    if (has_met_end_ || script.ending == last_act::half_close) return !has_met_end_;
    const bool quits = script.ending == last_act::abandon || script.ending == last_act::abort;
    return record.received() < (quits ? script.ends_after : peers_.total());
}

const message& talker::next_message() const noexcept {
    return message_at(script, record.sent());
}

bool talker::wants_room() const noexcept {
    return !has_failed_to_send_ && record.sent() < script.total() &&
           record.received() >= next_message().follows;
}

bool talker::has_sent_all() const noexcept {
    return has_failed_to_send_ || record.sent() == script.total() || (!wants_room() && !wants_input());
}

long talker::send_by(send_call how, bytes part) {
    std::array<iovec, 2> parts = halves(part);
    const msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    off_t offset = part.data() - test_data().data();
    switch (how) {
        case send_call::send:
            return call(SYS_sendto, fd, part.data(), part.size(), MSG_NOSIGNAL);
        case send_call::write:
            return call(SYS_write, fd, part.data(), part.size());
        case send_call::writev:
            return call(SYS_writev, fd, parts.data(), parts.size());
        case send_call::sendmsg:
            return call(SYS_sendmsg, fd, &header, MSG_NOSIGNAL);
        case send_call::sendfile:
            return call(SYS_sendfile, fd, file_, &offset, part.size());
        case send_call::splice:
            break;
    }
    if (in_pipe_ == 0)
        in_pipe_ = static_cast<std::size_t>(must(SYS_write, sending_pipe_[1], part.data(), part.size()));
    const long count = call(SYS_splice, sending_pipe_[0], nullptr, fd, nullptr, in_pipe_, 0);
    if (count > 0) in_pipe_ -= static_cast<std::size_t>(count);
    return count;
}

talker::outcome talker::send() {
    const message& next = next_message();
    if (std::exchange(paused_for_, &next) != &next) cpu->sleep_for(next.pause);
    const send_call how =
        in_pipe_ > 0 ? send_call::splice : script.send_calls[chance_.below(script.send_calls.size())];
    std::size_t size = std::min(next.end - record.sent(), script.largest_send);
    if (chance_.one_in(4)) size = chance_.up_to(size);
    if (how == send_call::splice) size = in_pipe_ > 0 ? in_pipe_ : std::min(size, largest_piece);

    std::optional<ledger::prompt_call> prompt;
    if (!blocks()) prompt.emplace(books_, "a non-blocking send");
    record.begin_send(size);
    record.awaits_room = blocks();
    const long result = send_by(how, record.unsent().first(size));
    record.awaits_room = false;
    // A splice may stop short for no reason.
    const bool is_whole_or_full = how != send_call::splice;
    record.note_send(result, blocks() && (is_whole_or_full || result < 0));
    if (result != -EAGAIN) books_.note_progress();
    ++calls;
    has_failed_to_send_ = result < 0 && result != -EAGAIN;
    const bool is_short = result < 0 || (is_whole_or_full && static_cast<std::size_t>(result) < size);
    return is_short ? outcome::exhausted : outcome::moved;
}

long talker::receive_by(receive_call how, std::span<std::byte> into) {
    std::array<iovec, 2> parts = halves(into);
    msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    switch (how) {
        case receive_call::recv:
            return call(SYS_recvfrom, fd, into.data(), into.size(), 0);
        case receive_call::read:
            return call(SYS_read, fd, into.data(), into.size());
        case receive_call::readv:
            return call(SYS_readv, fd, parts.data(), parts.size());
        case receive_call::recvmsg:
            return call(SYS_recvmsg, fd, &header, 0);
        case receive_call::peek:
            return call(SYS_recvfrom, fd, into.data(), into.size(), MSG_PEEK);
        case receive_call::wait_all:
            return call(SYS_recvfrom, fd, into.data(), into.size(), MSG_WAITALL);
        case receive_call::splice:
            break;
    }
    const long count = call(SYS_splice, fd, nullptr, receiving_pipe_[1], nullptr, into.size(), 0);
    return count > 0 ? must(SYS_read, receiving_pipe_[0], into.data(), into.size()) : count;
}

talker::outcome talker::receive(bool is_promised) {
    if (chance_.one_in(script.pause_odds)) cpu->sleep_for(chance_.up_to(script.longest_pause));
    receive_call how = script.receive_calls[chance_.below(script.receive_calls.size())];
    if (how == receive_call::peek && chance_.one_in(2)) how = receive_call::recv;
    const std::size_t offset = record.received();
    std::size_t size = chance_.one_in(4) ? chance_.up_to(script.largest_receive) : script.largest_receive;
    // No more than will come without an answer.
    if (how == receive_call::wait_all && offset < peers_.total())
        size = std::min(size, message_at(peers_, offset).end - offset);

    std::array<std::byte, largest_piece> buffer;
    std::optional<ledger::prompt_call> prompt;
    if (!blocks()) prompt.emplace(books_, "a non-blocking receive");
    if (blocks()) record.awaits_input = how == receive_call::wait_all ? size : 1;
    const long result = receive_by(how, {buffer.data(), size});
    record.awaits_input = 0;
    record.note_receive(result, how != receive_call::peek, blocks());
    if (result > 0) record.note_content({buffer.data(), static_cast<std::size_t>(result)}, offset);
    if (result == -EAGAIN && is_promised)
        cpu->fail("%s: EAGAIN after it was reported readable", record.name());
    const bool is_short = result < static_cast<long>(size);
    if (how == receive_call::wait_all && blocks() && is_short && !record.may_have_ended())
        cpu->fail("%s: MSG_WAITALL gave %ld of %zu bytes", record.name(), result, size);
    if (result != -EAGAIN) books_.note_progress();
    ++calls;
    has_met_end_ = result <= 0 && result != -EAGAIN;
    const bool drains = how != receive_call::peek && how != receive_call::splice;
    return result <= 0 || (is_short && drains) ? outcome::exhausted : outcome::moved;
}

void talker::finish_sending() {
    if (script.ending != last_act::half_close || !has_sent_all() || std::exchange(has_shut_down_, true))
        return;
    const ledger::prompt_call prompt{books_, "shutdown"};
    record.begin_shutdown();
    record.note_shutdown(call(SYS_shutdown, fd, SHUT_WR));
}

void talker::close() {
    const ledger::prompt_call prompt{books_, "close"};
    record.begin_close();
    must(SYS_close, fd);
    record.end_close();
}

}  // namespace usersmc::simulation
