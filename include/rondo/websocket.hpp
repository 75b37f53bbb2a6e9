#pragma once

#include <rondo/http.hpp>
#include <rondo/websocket/client.hpp>
#include <rondo/websocket/connection.hpp>
#include <rondo/websocket/route.hpp>
#include <rondo/websocket/topic.hpp>
