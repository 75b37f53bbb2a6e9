#pragma once

#include <rondo/core.hpp>
#include <rondo/http/client/client.hpp>
#include <rondo/http/client/proxy.hpp>
#include <rondo/http/files/static_files.hpp>
#include <rondo/http/server/router.hpp>
#include <rondo/http/server/serve.hpp>
#include <rondo/net.hpp>
