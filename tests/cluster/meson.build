talker = executable('talker', 'talker.cpp', dependencies: rondo_dep)
helpers += talker
scripts += {'cluster': files('cluster_test.py')}
