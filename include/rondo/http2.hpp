#pragma once

#include <rondo/http.hpp>
#include <rondo/http2/multiplexer.hpp>
#include <rondo/http2/serve.hpp>
#include <rondo/http2/test_client.hpp>
