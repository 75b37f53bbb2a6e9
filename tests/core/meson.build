plugins = []
foreach name : ['first', 'second']
  plugins += shared_library(
    name + '_plugin', 'plugin.cpp',
    cpp_args: '-DPLUGIN=' + name,
    gnu_symbol_visibility: 'hidden',
    dependencies: rondo_dep,
  )
endforeach

programs += {'core': executable(
  'core_test',
  'task_test.cpp',
  'loop_test.cpp',
  link_with: plugins,
  gnu_symbol_visibility: 'hidden',
  dependencies: test_dep,
)}

libuv = dependency('libuv', required: false)
if libuv.found()
  programs += {'libuv': executable('libuv_test', 'libuv_test.cpp', dependencies: [test_dep, libuv])}
else
  warning('libuv was not found, so the test that embeds rondo in it is left out')
endif
