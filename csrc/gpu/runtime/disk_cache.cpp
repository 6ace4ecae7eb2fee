// An entry is one file: a checksum of the rest, the whole key, then the binary. Its name is only a
// hash, so the key is compared in full. It is written under a temporary name and renamed, so a
// reader sees all of it or nothing. Its time of modification is that of its last use. Any process
// may remove any entry without a lock, since that costs the others at most a compilation.
#include "gpu/runtime/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr std::size_t kDigestSize = 16;
constexpr off_t kMaxEntryBytes = off_t{1} << 28;
constexpr std::int64_t kDefaultLimit = std::int64_t{1} << 29;
constexpr std::string_view kDigits = "0123456789abcdef";
constexpr std::string_view kExtension = ".kernel";
constexpr std::string_view kUnfinished = ".unfinished-";

// Trimming frees this share of the limit, and a process trims again once it has added as much.
constexpr std::int64_t kSlackShare = 16;

// 64-bit FNV-1a, in hexadecimal.
std::string digest(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string text;
  for (; text.size() < kDigestSize; hash >>= 4) text += kDigits[hash & 15];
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

std::int64_t size_limit() {
  const std::string text = environment("SERRATE_CACHE_BYTES");
  if (text.empty()) return kDefaultLimit;
  std::int64_t bytes = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, bytes).ptr != end || bytes < 0) {
    fail<ValueError>("SERRATE_CACHE_BYTES must be a whole number of bytes, not '", text, "'");
  }
  return bytes;
}

// An unfinished entry counts too, since its writer may have been killed.
bool names_entry(std::string_view name) {
  if (name.find_first_not_of(kDigits) != kDigestSize) return false;
  name.remove_prefix(kDigestSize);
  return name == kExtension || name.starts_with(message(kExtension, kUnfinished));
}

struct StoredEntry {
  std::pair<std::int64_t, std::int64_t> last_use;  // Seconds and nanoseconds.
  std::int64_t bytes;
  std::filesystem::path path;
};

std::vector<StoredEntry> own_entries(const std::filesystem::path& folder) {
  std::vector<StoredEntry> entries;
  std::error_code failed;
  for (std::filesystem::directory_iterator at(folder, failed), end; !failed && at != end;
       at.increment(failed)) {
    struct stat status = {};
    if (names_entry(at->path().filename().native()) && ::lstat(at->path().c_str(), &status) == 0 &&
        S_ISREG(status.st_mode) && status.st_uid == ::geteuid()) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, *at});
    }
  }
  return entries;
}

// Removes the least recently used entries until at most `wanted` bytes are left.
void trim(const std::filesystem::path& folder, std::int64_t wanted) {
  std::vector<StoredEntry> entries = own_entries(folder);
  std::ranges::sort(entries, std::greater(), &StoredEntry::last_use);
  std::int64_t total = 0;
  for (const StoredEntry& entry : entries) {
    total += entry.bytes;
    if (total > wanted) ::unlink(entry.path.c_str());
  }
}

}  // namespace

DiskCache::DiskCache() : folder_(environment("SERRATE_CACHE_DIR")), limit_(size_limit()) {
  if (!folder_.empty()) return;
  if (const std::filesystem::path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) {
    folder_ = cache / "serrate";
  } else if (const std::filesystem::path home = environment("HOME"); home.is_absolute()) {
    folder_ = home / ".cache" / "serrate";
  }
}

std::filesystem::path DiskCache::path_of(std::string_view key) const {
  return folder_ / message(digest(key), kExtension);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string entry = read_own_file(path_of(key));
  if (entry.size() < kDigestSize) return std::nullopt;
  const std::string_view body = std::string_view(entry).substr(kDigestSize);
  const std::string start = heading(key);
  if (!entry.starts_with(digest(body)) || !body.starts_with(start)) return std::nullopt;
  ::utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, 0);
  return std::string(body.substr(start.size()));
}

void DiskCache::keep(std::string_view key, std::string_view binary) const {
  const std::string body = message(heading(key), binary);
  const std::string entry = digest(body) + body;
  const std::int64_t slack = limit_ / kSlackShare;
  if (folder_.empty() || std::ssize(entry) > limit_ - slack) return;
  make_private_folders(folder_);
  const std::filesystem::path path = path_of(key);
  std::string temporary = message(path.string(), kUnfinished, "XXXXXX");
  const int file = ::mkstemp(temporary.data());
  if (file < 0) return;
  const bool written = ::write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (::close(file) != 0 || !written || std::rename(temporary.c_str(), path.c_str()) != 0) {
    ::unlink(temporary.c_str());
  }
  static std::atomic<std::int64_t> room = 0;
  if (room.fetch_sub(std::ssize(entry)) >= std::ssize(entry)) return;
  room = slack;
  trim(folder_, limit_ - slack);
}

}  // namespace serrate::detail::gpu
