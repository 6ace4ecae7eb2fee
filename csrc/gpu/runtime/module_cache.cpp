#include "gpu/runtime/module_cache.hpp"

#include <algorithm>

namespace serrate::detail::gpu {

std::shared_ptr<ModuleCache::Entry> ModuleCache::entry_for(const Program* program,
                                                           std::string_view variant) {
  const std::string_view key = program != nullptr ? program->key : std::string_view();
  const std::size_t hash =
      (program != nullptr ? program->hash : 0) ^ std::hash<std::string_view>{}(variant);

  std::shared_ptr<Entry> evicted;  // Unloading waits for the device, so it outlives the lock.
  const std::scoped_lock lock(mutex_);
  for (auto [at, end] = entries_.equal_range(hash); at != end; ++at) {
    if (at->second->variant == variant && at->second->program_key == key) {
      at->second->last_use = ++clock_;
      return at->second;
    }
  }
  if (entries_.size() >= capacity_) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& item) { return item.second->last_use; });
    evicted = std::move(oldest->second);
    entries_.erase(oldest);
  }
  auto entry = std::make_shared<Entry>();
  entry->program_key = key;
  entry->variant = variant;
  entry->last_use = ++clock_;
  entries_.emplace(hash, entry);
  return entry;
}

ModulePtr ModuleCache::get(const Program* program, std::string_view variant,
                           const std::function<ModulePtr()>& load) {
  const std::shared_ptr<Entry> entry = entry_for(program, variant);
  const std::scoped_lock lock(entry->loading);
  if (!entry->module) entry->module = load();
  return entry->module;
}

}  // namespace serrate::detail::gpu
