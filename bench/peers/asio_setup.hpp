#pragma once

// Asio at its fastest on one thread: no locks, and a concrete executor type.

// Asio 1.22 does not notice that clang has coroutines.
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1

#include <utility>
// Asio 1.22 uses std::exchange without including <utility>.
#include <asio.hpp>

using executor = asio::io_context::executor_type;
using coroutine = asio::awaitable<void, executor>;
inline constexpr asio::use_awaitable_t<executor> use_coroutine;
inline constexpr int single_thread = ASIO_CONCURRENCY_HINT_UNSAFE;
