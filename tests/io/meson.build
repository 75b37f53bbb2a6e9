programs += {'io': executable(
  'io_test',
  'buffered_test.cpp',
  dependencies: test_dep,
)}
