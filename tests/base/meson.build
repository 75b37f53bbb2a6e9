programs += {'base': executable(
  'base_test',
  'base_test.cpp',
  dependencies: test_dep,
)}
