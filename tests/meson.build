# Catch2 3 brings its own main. That of Catch2 2 is slow to compile, so it is built once.
catch2 = dependency('catch2-with-main', required: false)
if not catch2.found()
  catch2_headers = dependency('catch2', version: '>=2.13', required: get_option('tests'))
  if catch2_headers.found()
    catch2 = declare_dependency(
      dependencies: catch2_headers,
      link_whole: static_library(
        'catch_main', 'support/main.cpp',
        dependencies: catch2_headers,
        override_options: ['optimization=0'],
      ),
    )
  endif
endif
if get_option('tests').disabled() or not catch2.found()
  subdir_done()
endif

compiler = meson.get_compiler('cpp')
python = find_program('python3')
on_backend = executable('on_backend', 'support/on_backend.cpp', dependencies: rondo_dep,
                        override_options: ['optimization=0'])
talker = executable('talker', 'cluster/talker.cpp', dependencies: rondo_dep,
                    override_options: ['optimization=0'])

fetch_all = executable('fetch_all', 'http2/fetch_all.cpp', dependencies: [rondo_dep, openssl, nghttp2],
                       override_options: ['optimization=0'])

# Each suite is some files of Catch2 cases. Most of the time to compile a file goes into the library,
# so the suites of one unit are compiled as one file. Units are listed slowest first.
units = {
  'http': {
    'http': ['http/client', 'http/message', 'http/server'],
    'connectors': ['http/connector'],
    'counts': ['backend/counts'],
    'fast_paths': ['http/fast_path'],
    'tls': ['tls/tls'],
  },
  'web': {
    'middleware': ['http/encoding', 'http/form', 'http/middleware'],
    'websocket': ['websocket/connection', 'websocket/frame'],
    'http2': ['http2/limits', 'http2/stream_table', 'http2/streams'],
    'faults': ['faults/faults'],
    'routine_paths': ['backend/routine_paths'],
  },
  'sim': {
    'sim': ['sim/disk', 'sim/network', 'sim/world'],
    'sim_parity': ['sim/loopback'],
    'sim_protocols': ['sim/protocols'],
  },
  'io': {
    'backend': ['backend/backend', 'backend/parity'],
    'older_kernels': ['backend/older_kernels'],
    'descriptors': ['io/descriptors'],
    'lowlevel': ['lowlevel/extension'],
    'fs': ['fs/destination', 'fs/file', 'fs/folder', 'fs/in_place', 'fs/send_file'],
    'net': ['net/cancel', 'net/serve', 'net/tcp'],
    'splice': ['net/splice'],
    'udp_unix_dns': ['net/dns', 'net/udp_unix'],
    'os': ['os/process', 'os/shutdown', 'os/signal'],
  },
  'core': {
    'base': ['base/base', 'base/log'],
    'core': ['core/loop', 'core/propagate', 'core/task'],
    'scale': ['core/scale'],
    'libuv': ['core/libuv'],
    'time': ['time/time'],
    'sync': ['sync/combinator', 'sync/primitive', 'sync/random_tree'],
    'pool': ['pool/pool'],
    'io': ['io/buffered', 'io/lifetime'],
    'diagnostics': ['diagnostics/diagnostics'],
  },
}
# Those of the suites that are run again over a backend that misbehaves.
run_with_faults = ['net', 'descriptors', 'tls', 'http', 'http2', 'websocket']

# These drive the examples with real clients.
scripts = {
  'cluster': 'cluster/cluster_test.py',
  'http_conformance': 'http/conformance_test.py',
  'http2_peers': 'http2/peers_test.py',
  'phases': 'phases/cases_test.py',
  'soak': 'soak/soak.py',
}
foreach name : ['chat_server', 'cluster_server', 'command_line', 'echo_server', 'http_client',
                'http_server', 'http_shutdown', 'overload', 'kv_server', 'tcp_proxy', 'tools',
                'simulation', 'unref_timer', 'web']
  scripts += {name: f'examples/@name@_test.py'}
endforeach

foreach name : 'web_chat' in examples ? ['web_chat', 'web_chat_browser', 'web_chat_postgres'] : []
  scripts += {name: f'examples/@name@_test.py'}
endforeach

libuv = dependency('libuv', required: false)
if not libuv.found()
  warning('libuv was not found, so the test that embeds rondo in it is left out')
endif

suites = {}
sources = []
foreach unit, members : units
  joined = []
  foreach suite, names : members
    if suite == 'libuv' and not libuv.found()
      continue
    endif
    tags = []
    foreach name : names
      joined += name + '_test.cpp'
      tags += '[#' + name.split('/')[-1] + '_test]'
    endforeach
    suites += {suite: ['--filenames-as-tags', '--warn', 'NoTests', ','.join(tags)]}
  endforeach
  sources += custom_target(input: joined, output: unit + '_unit.cpp',
                           command: [python, files('support/unity.py'), '@OUTPUT@', '@INPUT@'])
endforeach

plugins = []
foreach name : ['first', 'second']
  plugins += shared_library(name + '_plugin', 'core/plugin.cpp', cpp_args: '-DPLUGIN=' + name,
                            gnu_symbol_visibility: 'hidden', dependencies: rondo_dep)
endforeach

# The linker sends these calls to faults/, which counts them and can make them go wrong.
wrapped = ['_Znwm', '__cxa_throw', 'accept4', 'epoll_create1', 'epoll_ctl', 'epoll_wait', 'eventfd',
           'fcntl64', 'inotify_init1', 'io_uring_queue_init_params', 'open64', 'openat64', 'opendir',
           'pipe2', 'recv', 'send', 'sendfile64', 'sendmsg', 'socket', 'socketpair', 'splice',
           'syscall', '_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE']
rondo_test = executable(
  'rondo_test', sources,
  'faults/injector.cpp', 'faults/kernel.cpp', 'faults/shortage.cpp',
  # g++ takes a joined file for a header, and warns about its local types.
  cpp_args: compiler.get_supported_arguments('-Wno-subobject-linkage'),
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  link_with: plugins,
  # This level compiles fastest. The examples, which the scripts drive, are built as releases are.
  override_options: get_option('optimization') == '2' ? ['optimization=g'] : [],
  gnu_symbol_visibility: 'hidden',
  dependencies: [rondo_dep, catch2, openssl, nghttp2, libuv, dependency('zlib')],
)

environment = {
  'RONDO_EXAMPLES': meson.project_build_root() / 'examples',
  'RONDO_SANITIZER': get_option('b_sanitize'),
  'PYTHONPATH': meson.current_source_dir() / 'support',
  'PYTHONDONTWRITEBYTECODE': '1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  # Some tests fork a child that starts threads.
  'TSAN_OPTIONS': 'halt_on_error=1:die_after_fork=0',
}
example_programs = [talker, fetch_all]
foreach name, program : examples
  example_programs += program
endforeach

foreach backend : ['io_uring', 'epoll']
  foreach name, filter : suites
    test(f'@name@ on @backend@', on_backend, args: [backend, rondo_test, filter],
         suite: [backend, name], env: environment, timeout: 300)
  endforeach
  foreach name : run_with_faults
    test(f'@name@ with faults on @backend@', on_backend, args: [backend, rondo_test, suites[name]],
         suite: [backend, name, 'faults'], env: environment + {'RONDO_FAULT_SEED': '1'}, timeout: 300)
  endforeach
  test(f'middleware over HTTP/2 on @backend@', on_backend,
       args: [backend, rondo_test, suites['middleware']], suite: [backend, 'middleware', 'http2'],
       env: environment + {'RONDO_TEST_HTTP': '2'}, timeout: 300)
  foreach name, script : scripts
    test(f'@name@ on @backend@', on_backend, args: [backend, python.full_path(), files(script)],
         depends: example_programs, suite: [backend, name], env: environment, timeout: 300)
  endforeach
endforeach

# These run a compiler, so they depend on neither the backend nor a sanitizer.
if get_option('b_sanitize') == 'none'
  test('compiling', python, args: [files('compile_test.py')] + compiler.cmd_array(),
       suite: 'compiling', timeout: 600, priority: 1)
  test('packaging', python, args: files('packaging/packaging_test.py'), suite: 'packaging',
       timeout: 600, priority: 1)
endif
