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

test_dep = declare_dependency(dependencies: [rondo_dep, catch2], include_directories: '.')
on_backend = executable('on_backend', 'support/on_backend.cpp', dependencies: rondo_dep)
python = find_program('python3')

# Each folder adds to these: Catch2 programs, and scripts that drive the examples with real clients.
programs = {}
scripts = {}
# Programs that the scripts start, besides the examples.
helpers = []
# Those of the programs that are run again over a backend that misbehaves.
run_with_faults = ['net', 'descriptors', 'tls', 'http']
foreach area : [
  'faults',
  'base',
  'backend',
  'core',
  'time',
  'sync',
  'pool',
  'io',
  'fs',
  'net',
  'os',
  'tls',
  'http',
  'diagnostics',
  'cluster',
  'phases',
  'examples',
  'soak',
]
  subdir(area)
endforeach

environment = {
  'RONDO_EXAMPLES': meson.project_build_root() / 'examples',
  'RONDO_SANITIZER': get_option('b_sanitize'),
  'PYTHONPATH': meson.current_source_dir() / 'support',
  'PYTHONDONTWRITEBYTECODE': '1',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
  # Some tests fork a child that starts threads.
  'TSAN_OPTIONS': 'halt_on_error=1:die_after_fork=0',
}
example_programs = helpers
foreach name, program : examples
  example_programs += program
endforeach

foreach backend : ['io_uring', 'epoll']
  foreach name, program : programs
    test(f'@name@ on @backend@', on_backend, args: [backend, program],
         suite: [backend, name], env: environment, timeout: 300)
  endforeach
  foreach name : run_with_faults
    test(f'@name@ with faults on @backend@', on_backend, args: [backend, programs[name]],
         suite: [backend, name, 'faults'], env: environment + {'RONDO_FAULT_SEED': '1'}, timeout: 300)
  endforeach
  foreach name, script : scripts
    test(f'@name@ on @backend@', on_backend, args: [backend, python.full_path(), script],
         depends: example_programs, suite: [backend, name], env: environment, timeout: 300)
  endforeach
endforeach

# These run a compiler, so they depend on neither the backend nor a sanitizer.
if get_option('b_sanitize') == 'none'
  test('compiling', python, args: [files('compile_test.py')] + meson.get_compiler('cpp').cmd_array(),
       suite: 'compiling', timeout: 600, priority: 1)
  test('packaging', python, args: files('packaging/packaging_test.py'), suite: 'packaging',
       timeout: 600, priority: 1)
endif
