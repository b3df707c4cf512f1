shared = get_option('datadir') / 'usersmc'
paths = {'library_directory': get_option('prefix') / library_directory}
configure_file(input: 'drop-in.conf.in', output: 'drop-in.conf', configuration: paths, install_dir: shared)
configure_file(input: 'cdi.json.in', output: 'cdi.json', configuration: paths, install_dir: shared)
install_data('alerts.yml', 'dashboard.json', install_dir: shared)
install_data('sysusers.conf', rename: 'usersmc.conf', install_dir: 'lib/sysusers.d')
install_data('tmpfiles.conf', rename: 'usersmc.conf', install_dir: 'lib/tmpfiles.d')
