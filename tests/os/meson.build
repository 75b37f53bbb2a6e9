programs += {'os': executable(
  'os_test',
  'process_test.cpp',
  'signal_test.cpp',
  'shutdown_test.cpp',
  dependencies: test_dep,
)}
