#include "tools/common/rdma_view.hpp"

#include <filesystem>

#include "core/config/pnet_store.hpp"
#include "netns/scan.hpp"

namespace usersmc::tools {

rdma_view rdma_view::of_this_namespace() {
    const auto source = netns::kernel_devices();
    return {netns::scan(*source), config::load_pnet_table(source->net()).table};
}

std::string pci_address_of(const std::string& device) {
    namespace fs = std::filesystem;
    const fs::path parent = fs::path{"/sys/class/infiniband"} / device / "device";
    std::error_code ignored;
    if (fs::read_symlink(parent / "subsystem", ignored).filename() != "pci") return {};
    return fs::read_symlink(parent, ignored).filename();
}

}  // namespace usersmc::tools
