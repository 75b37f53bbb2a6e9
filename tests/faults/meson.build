garbled = ['recv', 'send', 'sendmsg', 'sendfile64', 'accept4', 'epoll_ctl', 'epoll_wait',
           'io_uring_submit_and_wait', 'io_uring_submit_and_wait_timeout',
           'io_uring_submit_and_get_events']
faulty_test_dep = declare_dependency(
  dependencies: test_dep,
  link_whole: static_library(
    'faults', 'injector.cpp', 'kernel.cpp',
    dependencies: test_dep.partial_dependency(compile_args: true, includes: true),
  ),
  link_args: '-Wl,--wrap=' + ',--wrap='.join(garbled),
)

rationed = ['_Znwm', 'socket', 'socketpair', 'eventfd', 'epoll_create1', 'pipe2', 'open64',
            'openat64', 'opendir', 'inotify_init1', 'fcntl64', 'syscall', 'io_uring_queue_init_params']
programs += {'faults': executable(
  'faults_test',
  'faults_test.cpp',
  'scenarios.cpp',
  'shortage.cpp',
  link_args: '-Wl,--wrap=' + ',--wrap='.join(rationed),
  dependencies: [faulty_test_dep, openssl],
)}
