programs += {'net': executable(
  'net_test',
  'tcp_test.cpp',
  dependencies: test_dep,
)}
