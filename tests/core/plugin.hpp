#pragma once

#include <rondo/core.hpp>
#include <system_error>

struct plugin_report {
  const rondo::loop* host;
  std::error_code timeout;
};

namespace plugins {

[[gnu::visibility("default")]] rondo::task<plugin_report> first();
[[gnu::visibility("default")]] rondo::task<plugin_report> second();

}  // namespace plugins
