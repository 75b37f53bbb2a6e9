#pragma once

#include <rondo/core.hpp>
#include <rondo/http/client/client.hpp>
#include <rondo/http/client/proxy.hpp>
#include <rondo/http/event_stream.hpp>
#include <rondo/http/files/static_files.hpp>
#include <rondo/http/forms/form.hpp>
#include <rondo/http/middleware/access_log.hpp>
#include <rondo/http/middleware/cors.hpp>
#include <rondo/http/server/router.hpp>
#include <rondo/http/server/serve.hpp>
#include <rondo/http/test_client.hpp>
#include <rondo/net.hpp>
