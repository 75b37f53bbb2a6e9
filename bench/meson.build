micro = executable('micro', 'micro.cpp', dependencies: rondo_dep, build_by_default: false)
foreach name : ['echo_per_core', 'fetch', 'many_routes', 'web']
  executable(name, name + '.cpp', dependencies: rondo_dep, build_by_default: false)
endforeach
growth = executable('growth', 'growth.cpp', build_by_default: false,
                    dependencies: [rondo_dep, dependency('zlib', required: false, disabler: true)])
foreach backend : ['io_uring', 'epoll']
  benchmark(f'growth on @backend@', growth, env: {'RONDO_BACKEND': backend}, verbose: true,
            timeout: 300)
  foreach workload : ['await', 'spawn', 'yield', 'channel', 'sleep', 'refresh', 'pool', 'file']
    benchmark(f'@workload@ on @backend@', micro, args: workload, env: {'RONDO_BACKEND': backend},
              verbose: true)
  endforeach
endforeach

# bench/run installs what the peers need, and builds them.
asio = meson.get_compiler('cpp').has_header('asio.hpp') ? declare_dependency() : dependency(
  '', required: false)
libuv = dependency('libuv', required: false)
h2o = dependency('libh2o-evloop', required: false, include_type: 'system')
foreach source, needs : {
  'echo_load': liburing,
  'peers/asio_echo': asio,
  'peers/asio_micro': asio,
  'peers/h2o_hello': h2o,
  'peers/liburing_echo': liburing,
  'peers/libuv_echo': libuv,
  'peers/libuv_micro': libuv,
}
  if needs.found()
    executable(source.split('/')[-1], source + '.cpp', build_by_default: false,
               dependencies: [needs, dependency('threads')])
  endif
endforeach
