#pragma once

#include <rondo/cluster/run.hpp>
