#pragma once

#include <rondo/core/scheduler.hpp>

namespace rondo::detail {

/// One `T` for each loop, made when it is first asked for. It ends with the loop.
template <class T>
class [[gnu::visibility("default")]] loop_local final : private loop_bound, private local_entry {
 public:
  static T& get() {
    intrusive_list<local_entry>& all = scheduler::current().locals();
    for (local_entry& each : all)
      if (each.key == &tag_) return static_cast<loop_local&>(each).value_;
    auto* const made = new loop_local;
    all.push_back(*made);
    return made->value_;
  }

 private:
  loop_local() {
    key = &tag_;
    claim();
  }

  void on_unbind(scheduler& /*former*/) noexcept override { delete this; }

  static inline constinit char tag_ = 0;

  T value_;
};

}  // namespace rondo::detail
