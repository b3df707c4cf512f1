project('usersmc', 'cpp',
  version: '0.2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'b_ndebug=if-release',
    # Most of a small file's compile time goes to the standard headers, so each target reads them once.
    'unity=on', 'unity_size=24',
  ],
)

cxx = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow', '-Wno-missing-field-initializers',
  '-fvisibility=hidden', '-fvisibility-inlines-hidden', '-ffunction-sections', '-fdata-sections',
  '-DUSERSMC_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)
# ThreadSanitizer ignores fences. Ours order wake-ups, never data.
add_project_arguments(cxx.get_id() == 'gcc' and get_option('b_sanitize') == 'thread' ? ['-Wno-tsan'] : [], language: 'cpp')
add_project_link_arguments('-Wl,--gc-sections', language: 'cpp')
root_include = include_directories('.')

# Each directory may use only those above it.
subdir('base')
subdir('netns')
subdir('core')
subdir('preload')
subdir('tools')
subdir('deploy')
subdir('docs/man')
subdir('tests/bench')
if get_option('tests')
  subdir('tests')
endif
