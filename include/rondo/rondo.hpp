#pragma once

#include <rondo/core.hpp>
#include <rondo/diagnostics.hpp>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/net.hpp>
#include <rondo/os.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
