#pragma once

#include <rondo/core.hpp>
#include <rondo/sim/run.hpp>
#include <rondo/sim/world.hpp>
#include <rondo/time.hpp>
