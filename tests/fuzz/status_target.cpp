#include <algorithm>

#include "tests/fuzz/target.hpp"
#include "tools/common/status_reader.hpp"
#include "tools/common/table.hpp"

namespace usersmc::fuzz {
namespace {

void expect_printable(std::string_view text) {
    expect(std::ranges::none_of(tools::cell(text), [](unsigned char letter) { return letter < ' '; }));
}

void run_status(input data) {
    try {
        const tools::process_status process = tools::parse_status(as_text(data));
        expect(process.connections.size() * sizeof(diag::status_record) <= data.size());
        expect_printable(process.name);
        for (const auto& connection : process.connections) {
            expect_printable(connection.detail.view());
            expect(!diag::name_in(diag::mode_names, diag::verdict_on(connection, false).transport).empty());
            expect(to_text(connection.local).size() > 0);
        }
        for (const auto& group : process.groups) expect_printable(group.peer_host.view());
        for (const auto& link : process.links) expect_printable(link.ib_device.view());
    } catch (const tools::unreadable_status& error) {
        expect_printable(error.what());
    }
}

std::vector<bytes> status_seeds() {
    const diag::status_header header{.magic = diag::status_magic,
                                     .version = diag::status_version,
                                     .header_size = sizeof(diag::status_header),
                                     .record_size = sizeof(diag::status_record)};
    bytes file = as_seed(std::as_bytes(std::span{&header, 1}));
    using enum diag::record_kind;
    for (const auto kind : {connection, listener, link_group, link}) {
        const diag::status_record record{{.kind = kind}};
        std::ranges::copy(std::as_bytes(std::span{&record, 1}), std::back_inserter(file));
    }
    return {file};
}

const target status_target{"status", run_status, status_seeds};

}  // namespace
}  // namespace usersmc::fuzz
