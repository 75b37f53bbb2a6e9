examples = {}
foreach name : [
  'chat_server',
  'cluster_server',
  'copy_file',
  'echo_server',
  'kv_server',
  'phase_trace',
  'resolve',
  'run_jobs',
  'tail_file',
  'tcp_proxy',
  'udp_echo',
  'unref_timer',
  'websocket_echo',
]
  examples += {name: executable(name, name + '.cpp', dependencies: rondo_dep)}
endforeach

# Only programs that include <rondo/tls.hpp> or <rondo/https.hpp> need this.
openssl = dependency('openssl', version: '>=3.0', required: get_option('tests').enabled())
foreach name : openssl.found() ? ['http_get', 'http_server', 'reverse_proxy'] : []
  examples += {name: executable(name, name + '.cpp', dependencies: [rondo_dep, openssl])}
endforeach
