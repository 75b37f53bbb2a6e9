programs += {'tls': executable('tls_test', 'tls_test.cpp', dependencies: [faulty_test_dep, openssl])}
