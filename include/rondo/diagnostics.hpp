#pragma once

#include <rondo/core.hpp>
#include <rondo/diagnostics/metrics.hpp>
#include <rondo/diagnostics/prometheus.hpp>
#include <rondo/diagnostics/stall_detector.hpp>
#include <rondo/diagnostics/task_dump.hpp>
#include <rondo/diagnostics/trace_recorder.hpp>
