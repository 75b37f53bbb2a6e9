programs += {'http': executable(
  'http_test',
  'client_test.cpp',
  'message_test.cpp',
  'server_test.cpp',
  dependencies: faulty_test_dep,
)}
scripts += {'http_conformance': files('conformance_test.py')}
