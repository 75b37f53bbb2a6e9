#pragma once

#include <rondo/fs/path.hpp>
#include <rondo/io/file_call.hpp>
#include <string>

namespace rondo::detail {

/// One request that names a path, or two.
class [[nodiscard]] path_call : public file_call {
 public:
  path_call(opcode call, const char* verb, const fs::path& name, int bits = 0, unsigned wanted = 0)
      : file_call(call), verb_(verb), name_(name.native()) {
    flags = bits;
    mode = wanted;
  }
  path_call(opcode call, const char* verb, const fs::path& from, const fs::path& to, int bits = 0)
      : path_call(call, verb, from, bits) {
    new_name_ = to.native();
  }
  path_call(path_call&&) noexcept = default;
  virtual ~path_call() = default;

  [[nodiscard]] std::string describe() const final {
    return verb_ + (' ' + name_) + (new_name_.empty() ? "" : " to " + new_name_);
  }

 protected:
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  bool start() override {
    path = c_path(name_);
    new_path = c_path(new_name_);
    return file_call::start();
  }

 private:
  const char* verb_;
  std::string name_;
  std::string new_name_;
};

}  // namespace rondo::detail
