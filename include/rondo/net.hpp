#pragma once

#include <rondo/core.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/net/per_core.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/net/tcp_stream.hpp>
