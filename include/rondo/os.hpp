#pragma once

#include <rondo/core.hpp>
#include <rondo/os/child_process.hpp>
#include <rondo/os/command.hpp>
#include <rondo/os/exit_after.hpp>
#include <rondo/os/graceful_shutdown.hpp>
#include <rondo/os/service.hpp>
#include <rondo/os/signal_watcher.hpp>
