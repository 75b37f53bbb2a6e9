#pragma once

#include <rondo/core.hpp>
#include <rondo/pool/blocking.hpp>
#include <rondo/pool/thread_pool.hpp>
