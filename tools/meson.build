subdir('option')
if is_variable('smc_option_parts')
  executable('smc_option', dependencies: smc_option_parts, install: true)
endif
