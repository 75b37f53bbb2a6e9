#pragma once

#include <rondo/core.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/sleep.hpp>
#include <rondo/time/timeout.hpp>
#include <rondo/time/timer.hpp>
#include <rondo/time/with_delay.hpp>
