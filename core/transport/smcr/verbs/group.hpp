#pragma once
#include <atomic>
#include <map>

#include "core/diag/link_report.hpp"
#include "core/transport/smcr/link/link_group.hpp"
#include "core/transport/smcr/verbs/ports.hpp"
#include "core/wire/clc.hpp"

namespace usersmc::verbs {

using phase = link::link_group::phase;

class group;

/// What later connections are matched to a group by.
struct group_key {
    net_cookie net = 0;
    link::role side = link::role::server;
    std::uint64_t peer_key = 0;
    wire::peer_id peer{};
    wire::version protocol = wire::version::v2;
    clc::name eid;
    bool operator==(const group_key&) const = default;
};

/// The fabric, as its groups see it.
class group_owner {
public:
    /// Has the control thread call group::serve_kick on every group. From any thread.
    virtual void wake() noexcept = 0;
    /// Handshakes that wait for a group may be able to go on; the group may have ended.
    virtual void on_progress(group& which) = 0;

protected:
    ~group_owner() = default;
};

/// A link group on real devices, with its timers and its reports. Control thread only, but for `kick` and the
/// demultiplexer. The fabric, its handshakes and its RMB elements share it.
class group final : public std::enable_shared_from_this<group>, private link::group_host {
public:
    /// With its first link on `port`. Null, with `why_not`, on failure.
    static std::shared_ptr<group> open(reactor& loop, group_owner& owner, ports& devices,
                                       const group_key& key, const netns::usable_port& port,
                                       const wire::gid& peer_gid, link_style style, link::refusal& why_not);
    ~group();

    [[nodiscard]] const group_key& key() const noexcept { return key_; }
    [[nodiscard]] std::uint32_t id() const noexcept { return id_; }
    [[nodiscard]] link::link_group& engine() noexcept { return *engine_; }
    /// Whether it suits a connection that has chosen `port` here and `peer_gid` there.
    [[nodiscard]] bool serves(const netns::usable_port& port, const wire::gid& peer_gid,
                              link_style style) const;

    /// The RMB element's connection, which keeps the group alive and releases the RMB element when dropped.
    std::shared_ptr<link::smc_connection> lease(link::rmb_element& place);
    void describe_peer(const clc::first_contact_extension& peer);
    /// Drops the links whose ports are gone, and tries for new ones if `gained`.
    void check_ports(bool gained);
    /// Has the engine advance soon.
    void kick() noexcept override;
    void serve_kick();
    /// Ends the group, and waits a moment for the peer to be told.
    void shut_down();

private:
    group(reactor& loop, group_owner& owner, ports& devices, const group_key& key, netns::usable_port port,
          const wire::gid& peer_gid, link_style style);

    std::unique_ptr<link::queue_pair> open_link(const link::queue_pair& beside, bool same_port) override;
    void on_link(link::link_event event, const link::link_record& link, std::string_view detail) override;
    void complain(std::string_view what) override;
    wire::bounded_list<wire::gid, 8> own_gids() override;
    std::uint32_t random() override;

    void advance();
    void report();
    [[nodiscard]] diag::link_status status_of(const link::link_record& link) const;

    group_owner& owner_;
    ports& ports_;
    group_key key_;
    interrupt_target target_;
    link_plan plan_;
    std::uint32_t id_;
    netns::usable_port first_port_;
    wire::gid first_peer_gid_;
    diag::link_group_status status_;
    std::optional<diag::link_group_report> report_;
    /// By link user id.
    std::map<std::uint32_t, diag::link_report> link_reports_;
    std::optional<link::link_group> engine_;
    timer deadline_;
    // Set before the fabric is woken, and cleared before the engine advances, so no kick is lost.
    std::atomic<bool> kicked_{false};
};

}  // namespace usersmc::verbs
