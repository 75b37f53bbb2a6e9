examples = {}
foreach name : [
  'chat_server',
  'cluster_server',
  'copy_file',
  'echo_server',
  'http_server',
  'kv_server',
  'phase_trace',
  'resolve',
  'run_jobs',
  'tail_file',
  'tcp_proxy',
  'udp_echo',
  'unref_timer',
]
  examples += {name: executable(name, name + '.cpp', dependencies: rondo_dep)}
endforeach
