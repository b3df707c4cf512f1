scdoc = find_program('scdoc', native: true, required: false)
if not scdoc.found()
  warning('the man pages need scdoc, and are left out')
  subdir_done()
endif

foreach page : [
  'smc_chk.8',
  'smc_dbg.8',
  'smc_option.8',
  'smc_pnet.8',
  'smc_run.8',
  'smc_switch.8',
  'smcd.8',
  'smcr.8',
  'smcss.8',
  'usersmc.7',
]
  custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
