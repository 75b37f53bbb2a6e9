programs += {'net': executable(
  'net_test',
  'cancel_test.cpp',
  'serve_test.cpp',
  'tcp_test.cpp',
  dependencies: faulty_test_dep,
)}
programs += {'udp_unix_dns': executable(
  'udp_unix_dns_test',
  'dns_test.cpp',
  'udp_unix_test.cpp',
  dependencies: test_dep,
)}
