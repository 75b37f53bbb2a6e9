#pragma once

#include <rondo/base/block_cache.hpp>
#include <rondo/base/callable.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/notifier.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/propagate.hpp>
#include <utility>

// What rondo's own awaitables are made of. docs/extending.md explains each name.
namespace rondo::lowlevel {

using detail::finish_all;
using detail::operation;
using detail::wait_queue;

// For tasks whose failures are routine, and should cost no exception.
using detail::fail_with;
using detail::propagate;

// For running an awaitable without a task that awaits it.
using detail::operation_of;
using detail::to_operation;
using detail::to_task;
using detail::waiter;

using detail::callable;
using detail::has_ref_members;
using detail::intrusive_list;
using detail::list_hook;
using detail::make_ref;
using detail::notifier;
using detail::pooled;
using detail::ref_control;
using detail::ref_counted;
using detail::ref_ptr;

}  // namespace rondo::lowlevel
