#define H2O_USE_LIBUV 0
#include <h2o.h>

#include <csignal>
#include <string_view>

#include "listen.hpp"

namespace {

h2o_accept_ctx_t accepting;

h2o_iovec_t text(std::string_view bytes) { return ::h2o_iovec_init(bytes.data(), bytes.size()); }

int hello(h2o_handler_t* /*self*/, h2o_req_t* request) {
  static h2o_generator_t generator{};
  h2o_iovec_t body = text("Hello, World!");
  const h2o_iovec_t type = text("text/plain");
  request->res.status = 200;
  request->res.reason = "OK";
  request->res.content_length = body.len;
  ::h2o_add_header(&request->pool, &request->res.headers, H2O_TOKEN_CONTENT_TYPE, nullptr,
                   type.base, type.len);
  ::h2o_start_response(request, &generator);
  ::h2o_send(request, &body, 1, H2O_SEND_STATE_FINAL);
  return 0;
}

void on_connection(h2o_socket_t* listener, const char* /*failure*/) {
  if (h2o_socket_t* const peer = ::h2o_evloop_socket_accept(listener))
    ::h2o_accept(&accepting, peer);
}

}  // namespace

int main() {
  std::signal(SIGPIPE, SIG_IGN);
  h2o_globalconf_t settings;
  ::h2o_config_init(&settings);
  settings.http1.req_timeout = 60'000;
  h2o_hostconf_t* const host = ::h2o_config_register_host(&settings, text("default"), 65535);
  h2o_pathconf_t* const path = ::h2o_config_register_path(host, "/", 0);
  ::h2o_create_handler(path, sizeof(h2o_handler_t))->on_req = hello;

  h2o_context_t context;
  ::h2o_context_init(&context, ::h2o_evloop_create(), &settings);
  accepting.ctx = &context;
  accepting.hosts = settings.hosts;
  ::h2o_socket_read_start(
      ::h2o_evloop_socket_create(context.loop, listen_on_loopback(), H2O_SOCKET_FLAG_DONT_READ),
      on_connection);
  while (::h2o_evloop_run(context.loop, INT32_MAX) == 0) {
  }
}
