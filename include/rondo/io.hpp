#pragma once

#include <rondo/core.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/io/copy.hpp>
#include <rondo/io/memory_stream.hpp>
#include <rondo/io/pipe.hpp>
#include <rondo/io/reader.hpp>
#include <rondo/io/readiness.hpp>
#include <rondo/io/stdio.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/io/writer.hpp>
