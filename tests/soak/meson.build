scripts += {'soak': files('soak.py')}
