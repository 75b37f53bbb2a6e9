scripts += {'phases': files('cases_test.py')}
