// The matrix's client: one thread for each connection asks for objects, and checks every byte of each reply.
// It goes on until its standard input ends, and exits with status 1 at the first finding.
// usage: matrix_client address=A port=N protocol=http|redis|memcached|postgres objects=DIR ledger=PATH
//            habit=fast|slow|bursty|churning|filling connections=N seed=N stall=SECONDS
//            largest=BYTES largest_upload=BYTES keep_alive=MILLISECONDS
#include <atomic>
#include <csignal>
#include <deque>
#include <optional>
#include <random>
#include <thread>

#include "tests/matrix/client_socket.hpp"
#include "tests/matrix/objects.hpp"
#include "tests/matrix/protocols.hpp"

namespace {
using namespace testing;

constexpr std::int64_t millisecond = second / 1000;
constexpr int tick_milliseconds = 20;
constexpr std::size_t smallest_large = 65'536;
// A server that ends a connection at its limit of requests may reset it, if more are already on their way.
constexpr long pipelining_limit = 90;

/// In a shared file, so that it outlives a killed process. Each is a plain sum that publishes nothing.
struct ledger {
    std::atomic<std::int64_t> bytes, small_replies, large_replies, abandoned;
};

struct orders {
    sockaddr_in server;
    protocol speak;
    std::vector<object> objects;
    std::string_view habit;
    long connections, seed, largest_upload;
    /// The server may close a connection this long after a request, instead of answering the next.
    std::int64_t keep_alive;
    ledger& done;
};

/// Only ever set. Threads finish the replies that they have asked for.
std::atomic<bool> finishing;

/// Ends a connection without a finding.
struct hang_up {};

class caller {
public:
    caller(const orders& given, long number)
        : given_{given}, number_{number}, random_(given.seed * 1000 + number) {}

    void run() {
        do {
            try {
                converse();
            } catch (const hang_up&) {
            }
            socket_.reset();
            // All threads together stay under 250 connections a second, or TIME_WAIT would use up the ports.
            if (given_.habit == "churning") nap(4 * given_.connections);
        } while (!may_end());
        ended = true;
    }

    [[noreturn]] void report(const std::string& finding) const {
        std::fprintf(stderr, "%s (connection %ld, %s, %ld replies before, %s byte %zu of object %zu)\n",
                     finding.c_str(), number_, client_socket::way_names[way_], replies_.load(), doing_.load(),
                     position_.load(), object_size_.load());
        _exit(1);
    }

    /// The watchdog adds, and this thread clears it whenever it gets anywhere.
    std::atomic<long> idle_ticks{0};
    std::atomic<bool> ended{false};

private:
    std::size_t below(std::size_t limit) { return random_() % limit; }
    long one_of(std::initializer_list<long> choices) { return choices.begin()[below(choices.size())]; }
    [[nodiscard]] bool may_end() const { return finishing && answered_; }

    void nap(long milliseconds) {
        usleep(milliseconds * 1000);
        idle_ticks = 0;
    }

    void converse() {
        begin("connecting at", 0);
        way_ = below(client_socket::way_names.size());
        replies_ = 0;
        unread_ = {};
        quantum_ = until_pause_ = until_leaving_ = SIZE_MAX;
        socket_.emplace(given_.server, static_cast<client_socket::way>(way_.load()));
        if (given_.speak == postgres) {
            send_all(postgres_startup());
            read_through(postgres_ready());
        }
        if (given_.habit == "filling") {
            for (const object& each : given_.objects) play({given_.speak(each.bytes, uploads(each))});
            finishing = true;
            return;
        }
        const bool churning = given_.habit == "churning";
        for (long left = churning ? one_of({1, 2, 5, 20, 60, 200}) : 20'000; left > 0 && !may_end(); --left) {
            const std::vector<exchange> batch = draw_batch();
            set_pace(batch);
            if (churning && left == 1 && below(2) == 0) until_leaving_ = below(size_of(batch));
            play(batch);
            if (given_.habit == "bursty" && below(20) == 0 && !finishing) nap(one_of({10, 60, 300, 1200}));
        }
        if (below(2) == 0) {
            socket_->finish_sending();
            expect_end();
        }
    }

    [[nodiscard]] bool uploads(const object& wanted) const {
        return std::ssize(wanted.bytes) <= given_.largest_upload;
    }

    /// Of every three connections, one asks for large objects, one for small ones, and one mostly for small.
    const object& draw_object(bool small_only) {
        small_only = small_only || given_.objects.back().bytes.size() < smallest_large;
        const bool large = !small_only && (number_ % 3 == 0 || (number_ % 3 == 2 && below(16) == 0));
        while (true) {
            const object& drawn = given_.objects[below(given_.objects.size())];
            if ((drawn.bytes.size() >= smallest_large) == large) return drawn;
        }
    }

    /// An upload goes alone: behind an unread reply it could deadlock on TCP too.
    std::vector<exchange> draw_batch() {
        const object& first = draw_object(false);
        const bool upload = uploads(first) && below(4) == 0;
        std::vector<exchange> batch{given_.speak(first.bytes, upload)};
        if (given_.habit == "bursty" && !upload && replies_ < pipelining_limit) {
            for (auto more = below(8); more > 0; --more) {
                batch.push_back(given_.speak(draw_object(true).bytes, false));
            }
        }
        return batch;
    }

    static std::size_t size_of(const std::vector<exchange>& batch) {
        std::size_t size = 0;
        for (const exchange& each : batch) size += each.request.size() + each.body.size();
        return size;
    }

    /// Pauses fall on both sides of the 50 ms after which a writer gives up on a lane's reader.
    void set_pace(const std::vector<exchange>& batch) {
        const std::size_t size = size_of(batch);
        read_size_ = one_of({4096, 16'384, 65'536, std::tuple_size_v<decltype(inbox_)>});
        quantum_ = SIZE_MAX;
        if (given_.habit == "slow" && (size >= smallest_large || below(8) == 0)) {
            pause_ = one_of({1, 5, 20, 45, 70, 150});
            quantum_ = 8 + size * pause_ / one_of({150, 300, 600});
        } else if (given_.habit == "bursty" && below(8) == 0) {
            pause_ = one_of({5, 60, 200});
            quantum_ = size / 3 + below(size);
        }
        until_pause_ = quantum_;
    }

    [[nodiscard]] std::size_t allowance() const { return std::min(until_pause_, until_leaving_); }

    void moved(std::size_t count) {
        idle_ticks = 0;
        given_.done.bytes += static_cast<std::int64_t>(count);
        until_leaving_ -= count;
        until_pause_ -= count;
    }

    /// Comes before each transfer, and leaves an allowance of at least one byte.
    void keep_pace() {
        if (until_leaving_ == 0) {
            if (below(2) == 0) socket_->reset_at_close();
            ++given_.done.abandoned;
            throw hang_up{};
        }
        if (until_pause_ == 0) {
            nap(pause_);
            until_pause_ = quantum_;
        }
    }

    void begin(const char* doing, std::size_t object_size) {
        doing_ = doing;
        object_size_ = object_size;
        position_ = 0;
    }

    void play(const std::vector<exchange>& batch) {
        std::string requests;
        for (const exchange& each : batch) requests += each.request;
        begin("sending request", batch[0].body.size());
        const std::int64_t asked_at = now();
        between_replies_ = replies_ > 0;
        send_all(requests);
        for (const exchange& each : batch) {
            check_reply(each);
            asked_before_at_ = asked_at;
        }
        if (!unread_.empty()) report("wrong byte: more follows the reply");
    }

    void check_reply(const exchange& wanted) {
        const std::size_t size = wanted.body.size();
        begin("awaiting head", size);
        const bool last = given_.speak == http && check_http_head(size);
        expect(wanted.head);
        begin("awaiting body", size);
        expect(wanted.body);
        begin("awaiting tail", size);
        expect(wanted.tail);
        ++(size < smallest_large ? given_.done.small_replies : given_.done.large_replies);
        ++replies_;
        answered_ = between_replies_ = true;
        if (last) {
            expect_end();
            throw hang_up{};
        }
    }

    /// Whether the server will now close the connection.
    bool check_http_head(std::size_t size) {
        expect("HTTP/1.1 200 OK\r\n");
        std::string head = "\n" + read_through("\r\n\r\n");
        for (char& letter : head) letter = static_cast<char>(std::tolower(letter));
        const bool is_text = std::ranges::all_of(
            head, [](unsigned char letter) { return std::isprint(letter) || std::isspace(letter); });
        if (!is_text || head.find("\ncontent-length: " + std::to_string(size) + "\r\n") == head.npos) {
            report("wrong byte: in the head" + head);
        }
        return head.find("\nconnection: close\r\n") != head.npos;
    }

    void send_all(std::string_view bytes) {
        while (!bytes.empty()) {
            keep_pace();
            const ssize_t count = socket_->send_some(bytes.substr(0, allowance()));
            if (count <= 0) broken(count);
            moved(count);
            position_ += count;
            bytes.remove_prefix(count);
        }
    }

    void refill() {
        if (!unread_.empty()) return;
        keep_pace();
        const ssize_t count = socket_->receive_some({inbox_.data(), std::min(read_size_, allowance())});
        if (count <= 0) broken(count);
        moved(count);
        unread_ = {inbox_.data(), static_cast<std::size_t>(count)};
    }

    [[noreturn]] void broken(ssize_t result) const {
        const bool closed = result == 0 || errno == ECONNRESET || errno == EPIPE;
        const std::string cause = result == 0 ? "end of file" : std::strerror(errno);
        if (closed && between_replies_ && now() - asked_before_at_ >= given_.keep_alive) throw hang_up{};
        report("broken stream: " + cause);
    }

    void expect(std::string_view wanted) {
        while (!wanted.empty()) {
            refill();
            between_replies_ = false;
            const std::string_view got = unread_.substr(0, wanted.size());
            if (!wanted.starts_with(got)) {
                const std::size_t same = std::ranges::mismatch(got, wanted).in1 - got.begin();
                position_ += same;
                report("wrong byte: " + excerpt(unread_.substr(same)) + " for " +
                       excerpt(wanted.substr(same)));
            }
            position_ += got.size();
            wanted.remove_prefix(got.size());
            unread_.remove_prefix(got.size());
        }
    }

    static std::string excerpt(std::string_view bytes) {
        std::string text;
        for (const unsigned char byte : bytes.substr(0, 40)) text += std::isprint(byte) ? char(byte) : '?';
        return '"' + text + '"';
    }

    std::string read_through(std::string_view end) {
        std::string text;
        while (!text.ends_with(end)) {
            if (text.size() > 4096) report("wrong byte: no end to " + excerpt(text));
            refill();
            text += unread_.front();
            unread_.remove_prefix(1);
        }
        return text;
    }

    /// Some servers end a finished connection with a reset.
    void expect_end() {
        begin("awaiting the end at", 0);
        const ssize_t count = unread_.empty() ? socket_->receive_some(inbox_) : 1;
        if (count > 0) report("wrong byte: more follows the last reply");
        if (count < 0 && errno != ECONNRESET) report(std::string{"broken stream: "} + std::strerror(errno));
        idle_ticks = 0;
    }

    const orders& given_;
    const long number_;
    std::mt19937_64 random_;
    std::optional<client_socket> socket_;
    std::array<char, 1 << 18> inbox_;
    std::string_view unread_;
    std::size_t read_size_ = 4096, quantum_ = 0, until_pause_ = 0, until_leaving_ = 0;
    long pause_ = 0;
    std::int64_t asked_before_at_ = 0;
    bool answered_ = false, between_replies_ = false;
    // Only for the text of a finding, which the watchdog may write too.
    std::atomic<const char*> doing_{"starting at"};
    std::atomic<std::size_t> way_{0}, object_size_{0}, position_{0};
    std::atomic<long> replies_{0};
};

/// Counts ticks rather than time, so that a stall leaves out however long this process was stopped.
void watch(std::deque<caller>& callers, long stall_seconds) {
    while (!std::ranges::all_of(callers, [](const caller& each) { return each.ended.load(); })) {
        pollfd input{finishing ? -1 : STDIN_FILENO, POLLIN, 0};
        if (poll(&input, 1, tick_milliseconds) > 0) finishing = true;
        for (caller& each : callers) {
            if (!each.ended && ++each.idle_ticks * tick_milliseconds > stall_seconds * 1000) {
                each.report("stall: no progress for " + std::to_string(stall_seconds) + " s");
            }
        }
    }
}

ledger& map_ledger(const char* path) {
    const int fd = checked(open(path, O_RDWR), path);
    void* shared = mmap(nullptr, sizeof(ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) fail("mmap");
    return *static_cast<ledger*>(shared);
}

}  // namespace

int main(int, char** argv) {
    std::signal(SIGPIPE, SIG_IGN);
    const arguments words{argv};
    const orders given{
        .server = ipv4(words.text("address", "127.0.0.1"), words.number("port", 80)),
        .speak = protocol_named(words.text("protocol", "http")),
        .objects = map_objects(words.text("objects", "."), words.number("largest", INT32_MAX)),
        .habit = words.text("habit", "fast"),
        .connections = words.number("connections", 1),
        .seed = words.number("seed", 0),
        .largest_upload = words.number("largest_upload", 0),
        .keep_alive = words.number("keep_alive", INT32_MAX) * millisecond,
        .done = map_ledger(words.text("ledger", "ledger")),
    };
    std::deque<caller> callers;
    std::vector<std::jthread> threads;
    for (long number = 0; number < given.connections; ++number) {
        threads.emplace_back(&caller::run, &callers.emplace_back(given, number));
    }
    watch(callers, words.number("stall", 15));
}
