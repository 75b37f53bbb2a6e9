#pragma once

#include <rondo/core.hpp>
#include <rondo/net.hpp>
#include <rondo/tls/client.hpp>
#include <rondo/tls/listener.hpp>
#include <rondo/tls/server.hpp>
