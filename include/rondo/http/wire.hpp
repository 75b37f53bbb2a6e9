#pragma once

#include <rondo/http/client/connection_pool.hpp>
#include <rondo/http/client/exchange.hpp>
#include <rondo/http/client/protocol.hpp>
#include <rondo/http/client/proxy_stream.hpp>
#include <rondo/http/date.hpp>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/server/body_pace.hpp>
#include <rondo/http/server/error_response.hpp>
#include <rondo/http/server/protocol.hpp>
#include <rondo/http/server/response_content.hpp>
#include <rondo/http/server/serve.hpp>
#include <rondo/http/status.hpp>
#include <rondo/http/target.hpp>

// What a version of HTTP needs to put the same handlers and the same client on another wire.
// include/rondo/http2/ is built on these.
namespace rondo::http::wire {

using internal::body_pace;
using internal::clients_fault;
using internal::error_response;
using internal::refusal;
using internal::response_content;
using internal::serve_with;
using internal::served_connection;
using internal::server_protocol;
using internal::service;

using internal::client_exchange;
using internal::connection_pool;
using internal::multiplexer;
using internal::request_host;
using internal::upload_piece;

using internal::current_date;
using internal::declared_length;
using internal::ends_with_head;
using internal::length_meter;
using internal::numeral;
using internal::parse_authority;
using internal::same_name;
using internal::split_target;
using internal::stopwatch;
using internal::target_parts;
using internal::to_count;

}  // namespace rondo::http::wire
