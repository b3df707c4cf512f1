#pragma once
#include <functional>
#include <map>
#include <string>

#include "base/address.hpp"
#include "tools/common/table.hpp"

namespace usersmc::tools {

/// The namespaces that a listing covers: the caller's, or all of them.
class scope {
public:
    /// Throws if SMC_RUNDIR is not valid, or the kernel has no namespace cookies.
    explicit scope(bool all_namespaces);

    [[nodiscard]] bool is_all() const { return all_; }
    [[nodiscard]] net_cookie own() const { return own_; }
    [[nodiscard]] bool contains(net_cookie net) const { return all_ || net == own_; }
    /// What `ip netns` calls it; empty if it has no name or the caller may not enter it.
    [[nodiscard]] std::string name_of(net_cookie net) const;
    /// Calls `visit` from inside each namespace that can be entered: the caller's, and named ones.
    void visit_each(const std::function<void(net_cookie)>& visit) const;

    /// These add the cookie and the name, when all namespaces are listed.
    void add_columns(table& listing) const;
    void add_cells(row& cells, net_cookie net) const;
    template <class Json>
    void add_fields(Json& object, net_cookie net) const {
        if (all_) object["netns"] = names_.contains(net) ? Json(name_of(net)) : Json{};
    }

private:
    bool all_;
    net_cookie own_;
    std::map<net_cookie, std::string> names_;
};

}  // namespace usersmc::tools
