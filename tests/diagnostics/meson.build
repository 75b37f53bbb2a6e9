programs += {'diagnostics': executable(
  'diagnostics_test',
  'diagnostics_test.cpp',
  dependencies: test_dep,
)}
