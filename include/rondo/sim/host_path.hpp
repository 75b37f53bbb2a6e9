#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <rondo/base/simulator.hpp>
#include <rondo/sim/durability.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::detail {

/// Removes and gives the first name in `path`; empty once there is none.
inline std::string_view take_name(std::string_view& path) noexcept {
  path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size());
  return name;
}

/// Resolves links and dots as if `root` were `/`. The result begins with a slash and has no link
/// left to follow, so the real kernel cannot take it out of the host's folder.
inline std::string resolve_in(const inode& root, std::string path, last_link links) {
  constexpr int most_links = 40;
  std::vector<const inode*> walked{&root};
  std::string resolved;
  int followed = 0;
  for (std::string_view rest = path; true;) {
    const std::string name(take_name(rest));
    if (name.empty()) break;
    const inode* const folder = walked.back();
    const bool is_dots = name == "." || name == "..";
    if (name == ".." && folder == nullptr) throw_errno(ENOENT, "leave the folder " + resolved);
    if (is_dots && folder != nullptr && !S_ISDIR(folder->mode))
      throw_errno(ENOTDIR, "enter " + resolved);
    if (name == ".." && walked.size() > 1) {
      walked.pop_back();
      resolved.erase(resolved.rfind('/'));
    }
    if (is_dots) continue;
    const bool exists = folder != nullptr && folder->entries.contains(name);
    const inode* const found = exists ? folder->entries.at(name).get() : nullptr;
    if (found == nullptr || !S_ISLNK(found->mode) || (rest.empty() && links == last_link::keep)) {
      walked.push_back(found);
      resolved.append("/").append(name);
      continue;
    }
    if (++followed > most_links) throw_errno(ELOOP, "follow the link " + resolved + '/' + name);
    if (found->target.starts_with('/')) {
      walked.resize(1);
      resolved.clear();
    }
    rest = path = found->target + std::string(rest);
  }
  return resolved.empty() || path.ends_with('/') ? resolved + '/' : resolved;
}

}  // namespace rondo::detail
