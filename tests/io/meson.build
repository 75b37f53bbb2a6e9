programs += {'io': executable(
  'io_test',
  'buffered_test.cpp',
  dependencies: test_dep,
)}
programs += {'descriptors': executable(
  'descriptors_test',
  'descriptors_test.cpp',
  dependencies: faulty_test_dep,
)}
