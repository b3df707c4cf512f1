#pragma once
#include <optional>
#include <string>

#include "core/diag/vocabulary.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/scope.hpp"

namespace usersmc::tools {

/// The words after the options, taken one at a time.
class word_reader {
public:
    explicit word_reader(word_list words) : words_{std::move(words)} {}

    [[nodiscard]] bool at_end() const { return next_ == words_.size(); }
    /// The first of `choices` that the next word abbreviates, in any letter case; or nothing, taking none.
    std::string_view take_if(std::initializer_list<std::string_view> choices);
    /// The same, but any other word is an error, and no word at all means the first choice.
    std::string_view take_one_of(std::initializer_list<std::string_view> choices);
    /// `what` names it, in case it is missing.
    std::string take_value(std::string_view what);
    void expect_end() const;

private:
    word_list words_;
    std::size_t next_ = 0;
};

/// One run of smcr or smcd.
struct request {
    diag::mode fabric;
    word_reader words;
    scope where;
    int details = 0;
    bool absolute = false;
    bool json = false;
    bool prometheus = false;

    [[nodiscard]] bool is_rdma() const { return fabric == diag::mode::smcr; }
};

/// `[all] [ibdev DEV] [netdev DEV]`, and for link groups an ID.
struct filter {
    std::optional<std::uint32_t> link_group;
    std::optional<std::string> ib_device;
    std::optional<std::string> net_device;

    static filter read(request& asked, bool takes_id);
    [[nodiscard]] bool admits(std::string_view ib_name, std::string_view net_name) const {
        return (!ib_device || *ib_device == ib_name) && (!net_device || *net_device == net_name);
    }
};

void run_linkgroup(request& asked);
void run_device(request& asked);
void run_info(request& asked);
void run_stats(request& asked);
void run_ueid(request& asked);
void run_seid(request& asked);

/// The whole of smcr or smcd.
int run_smc(diag::mode fabric, word_list arguments);

}  // namespace usersmc::tools
