project(
  'rondo', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=3', 'optimization=2', 'debug=false'],
)

liburing = dependency('liburing', version: '>=2.3')
rondo_dep = declare_dependency(
  include_directories: 'include',
  dependencies: [liburing, dependency('threads')],
)
meson.override_dependency('rondo', rondo_dep)

if not meson.is_subproject()
  add_project_arguments('-Wshadow', '-Wconversion', language: 'cpp')
  if get_option('b_sanitize').contains('undefined')
    # That check opens a pipe, so it reports nonsense in tests that run out of descriptors.
    add_project_arguments('-fno-sanitize=vptr', language: 'cpp')
  endif
  subdir('include')
  subdir('examples')
  subdir('tests')
  subdir('bench')
endif
