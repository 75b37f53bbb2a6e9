programs += {'sync': executable(
  'sync_test',
  'combinator_test.cpp',
  'primitive_test.cpp',
  'random_tree_test.cpp',
  # Lets a test count exceptions.
  link_args: '-Wl,--wrap=__cxa_throw',
  dependencies: test_dep,
)}
