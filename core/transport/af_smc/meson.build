af_smc_needs = [transport_dep, link_dep]
af_smc_lib = static_library('af_smc', files('af_smc_stream.cpp'), dependencies: af_smc_needs)
af_smc_dep = declare_dependency(link_with: af_smc_lib, dependencies: af_smc_needs)
