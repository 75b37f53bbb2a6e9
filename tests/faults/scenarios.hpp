#pragma once

#include <filesystem>
#include <rondo/core.hpp>
#include <span>
#include <stdexcept>

namespace faults {

/// Wrong data, or a hang: what no fault may cause.
class broken_promise : public std::logic_error {
  using logic_error::logic_error;
};

/// A little of one area. It returns if all went well, and otherwise throws what it met.
struct scenario {
  const char* name;
  /// Takes an empty folder.
  rondo::task<> (*run)(const std::filesystem::path& folder);
  bool uses_streams;
};

std::span<const scenario> scenarios();

}  // namespace faults
