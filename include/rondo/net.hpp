#pragma once

#include <rondo/core.hpp>
#include <rondo/net/connector.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/net/memory_listener.hpp>
#include <rondo/net/per_core.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/net/udp_socket.hpp>
#include <rondo/net/unix_datagram.hpp>
#include <rondo/net/unix_listener.hpp>
#include <rondo/net/unix_stream.hpp>
