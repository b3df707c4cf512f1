#include "tools/common/json.hpp"

#include "tools/smcss/listing.hpp"

namespace usersmc::tools {
namespace {

void add_reason(json& object, const diag::connection_status& status, diag::reason why) {
    object["reason"] = code_text(diag::code_of(why));
    object["why"] = diag::name_of(why);
    object["detail"] = status.detail.view();
    if (const auto info = diag::info_of(why)) object["remedy"] = info->remedy;
    if (status.peer_code == 0) return;
    object["peer_reason"] = code_text(status.peer_code);
    object["peer_why"] = diag::name_of(diag::reason{status.peer_code});
}

json object_of(const socket_entry& entry, const scope& where) {
    const diag::connection_status& status = *entry.status;
    json object;
    object["state"] = entry.kernel.state;
    object["mode"] =
        entry.is_listener ? json{} : json(diag::name_in(diag::mode_names, entry.outcome.transport));
    if (entry.outcome.why != diag::reason::none) add_reason(object, status, entry.outcome.why);
    object["net"] = status.net;
    where.add_fields(object, status.net);
    object["pid"] = entry.process->pid;
    object["process"] = entry.process->name;
    object["uid"] = entry.kernel.uid;
    object["inode"] = entry.kernel.inode;
    object["fd"] = status.fd;
    object["role"] = diag::name_in(diag::role_names, status.side);
    object["local"] = to_text(status.local).view();
    object["peer"] = entry.is_listener ? json{} : json(to_text(status.peer).view());
    object["smc_tx"] = status.moved.smc_tx;
    object["smc_rx"] = status.moved.smc_rx;
    object["tcp_tx"] = status.moved.tcp_tx;
    object["tcp_rx"] = status.moved.tcp_rx;
    object["link_group"] = status.link_group == 0 ? json{} : json(id_text(status.link_group));
    if (status.link_group == 0) return object;
    object["send_window"] = status.send_ring;
    object["send_window_limit"] = diag::name_in(diag::window_limit_names, status.send_limit);
    object["receive_window"] = status.receive_ring;
    object["receive_window_limit"] = diag::name_in(diag::window_limit_names, status.receive_limit);
    return object;
}

}  // namespace

void print_as_json(const std::vector<socket_entry>& entries, const scope& where) {
    json list = json::array();
    for (const socket_entry& entry : entries) list.push_back(object_of(entry, where));
    print_json(list);
}

}  // namespace usersmc::tools
