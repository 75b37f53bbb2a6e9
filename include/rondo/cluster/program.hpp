#pragma once

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::cluster::internal {

/// How this process was started.
struct invocation {
  // Links are left as they are, so that a reload follows one that was pointed at a new release.
  std::string path = std::filesystem::absolute(
      reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));  // NOLINT(performance-no-int-to-ptr)
  std::vector<std::string> arguments = read_arguments();
  std::filesystem::path directory = std::filesystem::current_path();

 private:
  static std::vector<std::string> read_arguments() {
    std::ifstream source("/proc/self/cmdline");
    std::vector<std::string> words;
    for (std::string word; std::getline(source, word, '\0');) words.push_back(word);
    if (words.empty()) throw error(errno, std::system_category(), "read /proc/self/cmdline");
    words.erase(words.begin());
    return words;
  }
};

/// One build of the program, held open. A worker that crashes is replaced by its own build, even if
/// a broken one has been put on disk since.
class build {
 public:
  explicit build(std::string path)
      : path_(std::move(path)), file_(::open(path_.c_str(), O_PATH | O_CLOEXEC)) {
    if (!file_) throw error(errno, std::system_category(), "open " + path_);
  }

  /// Its own path while that still leads to it, since a process is named after its path.
  [[nodiscard]] std::string path() const {
    struct stat held{};
    struct stat named{};
    if (::fstat(file_.get(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
        held.st_dev == named.st_dev && held.st_ino == named.st_ino)
      return path_;
    return std::filesystem::canonical("/proc/self") / "fd" / std::to_string(file_.get());
  }

 private:
  std::string path_;
  unique_fd file_;
};

}  // namespace rondo::cluster::internal
