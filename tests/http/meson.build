scripts += {'http_conformance': files('conformance_test.py')}
