examples = {}
foreach name : [
  'chat_server',
  'echo_server',
  'http_server',
  'kv_server',
  'phase_trace',
  'tcp_proxy',
  'unref_timer',
]
  examples += {name: executable(name, name + '.cpp', dependencies: rondo_dep)}
endforeach
