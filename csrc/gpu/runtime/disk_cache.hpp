// Compiled kernels on disk, which processes may share. Any failure is a miss.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace serrate::detail::gpu {

class DiskCache {
 public:
  // In SERRATE_CACHE_DIR, or else in the user's cache folder. Throws ValueError if
  // SERRATE_CACHE_BYTES is not a size.
  DiskCache();

  // `key` is everything that the binary depends on: source, options, device and compiler version.
  std::optional<std::string> find(std::string_view key) const;
  // Makes room by dropping the entries that were least recently used.
  void keep(std::string_view key, std::string_view binary) const;

  template <class Make>
  std::string find_or_make(std::string_view key, const Make& make) const {
    if (std::optional<std::string> found = find(key)) return *std::move(found);
    std::string made = make();
    keep(key, made);
    return made;
  }

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;  // Empty if there is nowhere to put it.
  std::int64_t limit_;            // In bytes.
};

}  // namespace serrate::detail::gpu
