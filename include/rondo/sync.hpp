#pragma once

#include <rondo/core.hpp>
#include <rondo/sync/broadcast.hpp>
#include <rondo/sync/channel.hpp>
#include <rondo/sync/completion.hpp>
#include <rondo/sync/condition.hpp>
#include <rondo/sync/event.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/mutex.hpp>
#include <rondo/sync/semaphore.hpp>
#include <rondo/sync/shield.hpp>
#include <rondo/sync/thread_channel.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <rondo/sync/when_all.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/sync/with_group.hpp>
