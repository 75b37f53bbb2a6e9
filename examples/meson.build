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
  'simulation',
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

# Only programs that include <rondo/http2.hpp> need this.
nghttp2 = dependency('libnghttp2', version: '>=1.52', required: get_option('tests').enabled())
if openssl.found() and nghttp2.found()
  examples += {'http2_server': executable('http2_server', 'http2_server.cpp',
                                          dependencies: [rondo_dep, openssl, nghttp2])}
endif

web_chat_deps = [rondo_dep]
web_chat_found = true
foreach name : ['zlib', 'libpq', 'nlohmann_json']
  needed = dependency(name, include_type: 'system', required: get_option('tests').enabled())
  web_chat_deps += needed
  web_chat_found = web_chat_found and needed.found()
endforeach
if web_chat_found
  examples += {'web_chat': executable('web_chat', 'web_chat.cpp', dependencies: web_chat_deps)}
endif
