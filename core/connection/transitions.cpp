#include "core/connection/transitions.hpp"

#include <new>

#include "core/connection/clc_phase.hpp"
#include "core/connection/option_wait.hpp"
#include "core/socket/custody.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"
#include "core/wire/byte_io.hpp"

namespace usersmc {
namespace {

using diag::reason;
using next_state = std::optional<state::any>;

/// One function for each event.
class transitions {
public:
    transitions(tcp_end& end, state::any& now) noexcept : end_{end}, now_{now} {}

    next_state on(event::listened& news) noexcept {
        end_.ends = news.ends;
        end_.report.begin_listening(news.ends.net, news.ends.local, end_.socket.fd());
        return state::listening{};
    }

    next_state on(event::began_connecting& news) noexcept {
        end_.upgrade.check_at_once();
        if (is<state::connecting>() && news.awaits_option == (lanes() != nullptr)) return std::nullopt;
        return state::connecting{
            std::unique_ptr<stream>{news.awaits_option ? new (std::nothrow) option_wait{end_} : nullptr}};
    }

    next_state on(event::established& news) noexcept {
        end_.ends = news.ends;
        end_.socket.set_client(news.is_client);
        end_.is_reported = !news.is_inherited;
        if (end_.is_reported) end_.report.begin(news.ends, end_.socket.fd(), news.is_client);
        end_.upgrade.began(clock_now());
        end_.upgrade.check_at_once();
        if (!is_pinned()) return state::dormant{};
        end_.report.fell_back(end_.pinned_for, "before the connection was made");
        return finish();
    }

    next_state on(event::met_by_option& news) noexcept {
        end_.is_remote = true;
        end_.upgrade.met_in_band();
        end_.upgrade.check_never();
        if (auto* made = new (std::nothrow) clc_phase{end_, news.peer_is_kernel, clock_now()})
            return state::in_clc{std::unique_ptr<stream>{made}};
        end_.log_reset(diag::name_of(reason::memory), "none for the CLC exchange");
        end_.report.fell_back(reason::memory, "none for the CLC exchange");
        end_.reset();
        return finish();
    }

    next_state on(event::began_search& /*news*/) noexcept { return seek(); }

    next_state on(event::came_to_rest& /*news*/) noexcept {
        if (is<state::connecting>()) return state::connecting{};
        if (!is_connected(now_) || is<state::finished>()) return std::nullopt;
        if (is<state::joined>()) end_.report.left_group();
        if (is_pinned() || end_.fate.is_active() || (end_.is_remote && !end_.may_recall())) return finish();
        if (is<state::in_clc>() && !end_.is_remote) return seek();
        if (end_.is_remote) {
            end_.upgrade.check_often();
        } else if (is<state::joined>()) {
            end_.upgrade.check_soon();
        } else {
            end_.upgrade.postpone_check(false, end_.sharers.is_shared());
        }
        return state::dormant{};
    }

    next_state on(event::declined& news) noexcept {
        if (is<state::in_clc>()) {
            if (!clc().is_released()) clc().withdraw(news.why, news.detail);
            return rest_if_over();
        }
        end_.decline(news.why, news.detail, news.peer_code);
        if (lanes() == nullptr) return rest();
        if (is_pinned()) lanes()->leave(diag::take_back_cause::escape, true);
        return rest_if_over();
    }

    next_state on(event::joined& news) noexcept {
        const bool is_local = news.lanes->what == stream::kind::shared_memory;
        end_.report.joined(is_local ? diag::mode::smcd : diag::mode::smcr, news.link_group,
                           news.lanes->what == stream::kind::af_smc);
        // An exchange in band is the switch, as it is for the kernel.
        if (is<state::in_clc>()) end_.note_switch();
        end_.has_joined = true;
        if (end_.remote) end_.remote->may_recall = true;
        end_.upgrade.met_peer();
        end_.upgrade.postpone_check(true, end_.sharers.is_shared());
        if (news.lanes->what == stream::kind::af_smc)
            static_cast<af_smc_stream&>(*news.lanes).begin(clc().take_kept());
        return state::joined{std::move(news.lanes)};
    }

    next_state on(event::pinned& news) noexcept {
        const bool was_lent = end_.is_lent();
        const bool has_way_back =
            !end_.is_remote && !is<state::in_clc>() && !is<state::listening>() && !end_.was_left_with_parent;
        end_.sharers.mark_escaped(news.why, news.is_loan && has_way_back);
        if (was_lent && !end_.is_lent()) {
            end_.pinned_for = news.why;
            end_.report.fell_back(news.why, news.detail);
        }
        if (is_pinned()) return std::nullopt;
        if (end_.expects_marker && lanes() == nullptr) end_.reset();
        if (is_connected(now_) && !is<state::finished>()) end_.resume_report(is<state::joined>());
        end_.pinned_for = news.why;
        // The code that gets the socket would find nothing in it, and its writes would vanish.
        if (end_.was_left_with_parent) end_.socket.abort();
        if (!is_connected(now_) || is<state::finished>()) return std::nullopt;
        const bool is_decided = is<state::in_clc>() && clc().is_released();
        if (!is_decided) end_.report.fell_back(news.why, news.detail);
        end_.upgrade.check_never();
        if (lanes() == nullptr) return finish();
        lanes()->leave(diag::take_back_cause::escape, true);
        return rest_if_over();
    }

    next_state on(event::reclaimed& /*news*/) noexcept {
        end_.pinned_for = reason::none;
        end_.sharers.reclaim();
        end_.forget_options();
        end_.report.resumed();
        return state::dormant{};
    }

    next_state on(event::forked& news) noexcept {
        end_.sharers.follow_fork();
        end_.has_forked = !news.is_child;
        if (news.is_child) forget_parent();
        if (!is_connected(now_)) return std::nullopt;
        if (lanes() != nullptr)
            lanes()->notify({news.is_child ? notice::kind::inherited : notice::kind::forked});
        const bool stops_seeking = is<state::seeking>() && (news.is_child || end_.sharers.is_shared());
        next_state next = stops_seeking ? rest() : rest_if_over();
        if (news.is_child) {
            end_.upgrade.start_over();
        } else if (end_.sharers.is_shared() && !end_.upgrade.is_hopeless() && !is<state::finished>()) {
            end_.upgrade.check_soon();
        }
        return next;
    }

    next_state on(event::closed& news) noexcept {
        const bool is_last_holder = end_.sharers.review(end_.sharers.is_shared() ? clock_now() : instant{});
        if (lanes() != nullptr) lanes()->close(news.cause, is_last_holder);
        const bool is_undecided =
            is_connected(now_) && !is<state::finished>() && !is_pinned() && !end_.is_remote;
        if (is_undecided && !end_.has_switched && !is_last_holder && !end_.upgrade.is_hopeless())
            end_.report.fell_back(reason::forked, "another process holds the socket");
        end_.end_report(is_last_holder);
        end_.sharers.leave();
        custody{end_.socket.fd(), end_.sharers}.leave(end_.sharers.watch());
        return finish();
    }

private:
    template <class State>
    [[nodiscard]] bool is() const noexcept {
        return std::holds_alternative<State>(now_);
    }
    [[nodiscard]] bool is_pinned() const noexcept { return end_.pinned_for != reason::none; }
    [[nodiscard]] stream* lanes() const noexcept {
        return stream_in(now_) != nullptr ? stream_in(now_)->get() : nullptr;
    }
    [[nodiscard]] clc_phase& clc() const noexcept { return static_cast<clc_phase&>(*lanes()); }

    next_state rest() noexcept {
        event::came_to_rest news;
        return on(news);
    }
    next_state rest_if_over() noexcept {
        return lanes() != nullptr && lanes()->is_over ? rest() : std::nullopt;
    }
    next_state finish() noexcept {
        end_.is_lent() ? end_.upgrade.check_at_once() : end_.upgrade.check_never();
        return state::finished{};
    }
    next_state seek() noexcept {
        end_.upgrade.start_search();
        end_.upgrade.check_never();
        if (!end_.rendezvous_token && !end_.is_remote) end_.identity.gather(end_.socket, end_.ends);
        return state::seeking{};
    }

    /// A child has none of its parent's threads, link groups or records.
    void forget_parent() noexcept {
        end_.watchers.forget_parent();
        end_.is_queued.store(false);
        end_.incoming.in_kernel = end_.outgoing.in_kernel = 0;
        end_.report.forget();
        end_.has_switched = end_.is_reported = false;
    }

    tcp_end& end_;
    state::any& now_;
};

}  // namespace

std::unique_ptr<stream>* stream_in(state::any& some) noexcept {
    return wire::visit(
        [](auto& each) -> std::unique_ptr<stream>* {
            if constexpr (requires { each.lanes; }) return &each.lanes;
            return nullptr;
        },
        some);
}

std::optional<state::any> transition(tcp_end& end, state::any& now, event::any happened) noexcept {
    return wire::visit([&](auto& news) { return transitions{end, now}.on(news); }, happened);
}

}  // namespace usersmc
