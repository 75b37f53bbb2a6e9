programs += {'fs': executable(
  'fs_test',
  'file_test.cpp',
  'folder_test.cpp',
  'send_file_test.cpp',
  dependencies: test_dep,
)}
