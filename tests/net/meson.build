programs += {'net': executable(
  'net_test',
  'cancel_test.cpp',
  'serve_test.cpp',
  'tcp_test.cpp',
  dependencies: test_dep,
)}
