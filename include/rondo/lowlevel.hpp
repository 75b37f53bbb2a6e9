#pragma once

#include <rondo/core.hpp>
#include <rondo/io/read_buffer.hpp>
#include <rondo/io/splice_pipe.hpp>
#include <rondo/io/write_queue.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/lowlevel/ring_call.hpp>
#include <rondo/lowlevel/when_ready.hpp>
#include <rondo/net/listening_server.hpp>
