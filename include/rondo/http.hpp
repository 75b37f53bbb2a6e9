#pragma once

#include <rondo/core.hpp>
#include <rondo/http/client.hpp>
#include <rondo/http/router.hpp>
#include <rondo/http/server.hpp>
#include <rondo/http/static_files.hpp>
#include <rondo/net.hpp>
