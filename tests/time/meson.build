programs += {'time': executable(
  'time_test',
  'time_test.cpp',
  dependencies: test_dep,
)}
