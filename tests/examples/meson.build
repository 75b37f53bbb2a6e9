foreach name : [
  'chat_server',
  'cluster_server',
  'command_line',
  'echo_server',
  'http_client',
  'http_server',
  'http_shutdown',
  'kv_server',
  'tcp_proxy',
  'tools',
  'unref_timer',
]
  scripts += {name: files(name + '_test.py')}
endforeach
