programs += {'backend': executable(
  'backend_test',
  'backend_test.cpp',
  dependencies: test_dep,
)}

counted = ['_Znwm', 'recv', 'send', 'sendmsg', 'epoll_wait', 'epoll_ctl', 'syscall',
           'io_uring_submit_and_wait', 'io_uring_submit_and_wait_timeout',
           'io_uring_submit_and_get_events']
programs += {'counts': executable(
  'counts_test',
  'counts_test.cpp',
  link_args: '-Wl,--wrap=' + ',--wrap='.join(counted),
  dependencies: test_dep,
)}

programs += {'older_kernels': executable(
  'older_kernels_test',
  'older_kernels_test.cpp',
  link_args: '-Wl,--wrap=io_uring_queue_init_params',
  dependencies: test_dep,
)}
