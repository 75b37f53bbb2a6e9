install_subdir('rondo', install_dir: get_option('includedir'))

import('pkgconfig').generate(
  name: 'rondo',
  description: 'Node\'s event loop for C++20 coroutines',
  requires: 'liburing >= 2.3',
  libraries: '-pthread',
  install_dir: get_option('datadir') / 'pkgconfig',
)

foreach name : ['rondoConfig.cmake', 'rondoConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'includedir': get_option('prefix') / get_option('includedir'),
      'version': meson.project_version(),
    },
    install_dir: get_option('datadir') / 'cmake' / 'rondo',
  )
endforeach
