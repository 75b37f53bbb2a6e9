#pragma once

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <rondo/base/error.hpp>
#include <string>
#include <system_error>

namespace rondo::detail {

/// The one real folder that a world writes to. It is made when it is first needed.
class scratch_folder {
 public:
  scratch_folder() noexcept = default;
  scratch_folder(scratch_folder&&) = delete;
  ~scratch_folder() { remove(path_); }

  /// Makes an empty folder within it, and gives its path.
  [[nodiscard]] std::string make_subfolder() {
    if (path_.empty()) {
      std::string name =
          std::filesystem::canonical(std::filesystem::temp_directory_path()) / "rondo-sim-XXXXXX";
      if (::mkdtemp(name.data()) == nullptr) throw_errno(errno, "make a folder like " + name);
      path_ = name;
    }
    std::string made = path_ + '/' + std::to_string(count_++);
    check(::mkdir(made.c_str(), S_IRWXU), "make the folder " + made);
    return made;
  }

  static void remove(const std::string& folder) noexcept {
    std::error_code ignored;
    if (!folder.empty()) std::filesystem::remove_all(folder, ignored);
  }

 private:
  std::string path_;
  unsigned count_ = 0;
};

}  // namespace rondo::detail
