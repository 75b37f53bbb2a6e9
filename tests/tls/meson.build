programs += {'tls': executable('tls_test', 'tls_test.cpp', dependencies: [test_dep, openssl])}
