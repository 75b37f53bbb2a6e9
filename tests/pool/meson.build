programs += {'pool': executable(
  'pool_test',
  'pool_test.cpp',
  dependencies: test_dep,
)}
