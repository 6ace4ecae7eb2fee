// An entry is one file: a checksum of the rest, the whole key, then the binary. Its name is only a
// hash, so the key is compared in full. It is written under a temporary name and renamed, so a
// reader sees all of it or nothing.
#include "gpu/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr std::size_t kDigestSize = 16;
constexpr off_t kMaxEntryBytes = off_t{1} << 28;

// 64-bit FNV-1a, in hexadecimal.
std::string digest(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string text;
  for (; text.size() < kDigestSize; hash >>= 4) text += "0123456789abcdef"[hash & 15];
  return text;
}

// The length keeps a key from passing for a longer one that starts with it.
std::string heading(std::string_view key) { return message(key.size(), "\n", key); }

// The file's bytes, or "". A binary is code, so one that another user could have written is not
// read.
std::string read_own_file(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "";
  std::string bytes;
  struct stat status = {};
  if (::fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == ::geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 && status.st_size <= kMaxEntryBytes) {
    bytes.resize(status.st_size);
    if (::read(file, bytes.data(), bytes.size()) != status.st_size) bytes.clear();
  }
  ::close(file);
  return bytes;
}

void make_private_folders(const std::filesystem::path& folder) {
  std::filesystem::path partial;
  for (const auto& part : folder) ::mkdir((partial /= part).c_str(), S_IRWXU);
}

}  // namespace

DiskCache::DiskCache() : folder_(environment("SERRATE_CACHE_DIR")) {
  if (!folder_.empty()) return;
  if (const std::filesystem::path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) {
    folder_ = cache / "serrate";
  } else if (const std::filesystem::path home = environment("HOME"); home.is_absolute()) {
    folder_ = home / ".cache" / "serrate";
  }
}

std::filesystem::path DiskCache::path_of(std::string_view key) const {
  return folder_ / (digest(key) + ".kernel");
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string entry = read_own_file(path_of(key));
  if (entry.size() < kDigestSize) return std::nullopt;
  const std::string_view body = std::string_view(entry).substr(kDigestSize);
  const std::string start = heading(key);
  if (!entry.starts_with(digest(body)) || !body.starts_with(start)) return std::nullopt;
  return std::string(body.substr(start.size()));
}

void DiskCache::keep(std::string_view key, std::string_view binary) const {
  if (folder_.empty()) return;
  make_private_folders(folder_);
  const std::filesystem::path path = path_of(key);
  std::string temporary = path.string() + ".XXXXXX";
  const int file = ::mkstemp(temporary.data());
  if (file < 0) return;
  const std::string body = message(heading(key), binary);
  const std::string entry = digest(body) + body;
  const bool written = ::write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (::close(file) != 0 || !written || std::rename(temporary.c_str(), path.c_str()) != 0) {
    ::unlink(temporary.c_str());
  }
}

}  // namespace serrate::detail::gpu
