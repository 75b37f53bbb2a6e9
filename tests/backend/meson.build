programs += {'backend': executable(
  'backend_test',
  'backend_test.cpp',
  dependencies: test_dep,
)}
