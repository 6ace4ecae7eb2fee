#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "gpu/codegen/target.hpp"
#include "program/program.hpp"

namespace serrate::detail::gpu {

// The kernels of one Source, ready to launch. Each engine derives its own kind.
struct Module {
  explicit Module(const Target& written_for) : target(written_for) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  Target target;  // That of its Source.
};

using ModulePtr = std::shared_ptr<const Module>;

// The modules that one device used most recently.
class ModuleCache {
 public:
  explicit ModuleCache(std::size_t capacity) : capacity_(capacity) {}

  // The module of a Program (or of none) in one variant, from `load` if it is not here. Threads
  // that ask for the same one wait for a single load; others do not wait.
  ModulePtr get(const Program* program, std::string_view variant,
                const std::function<ModulePtr()>& load);

 private:
  struct Entry {
    std::string program_key;
    std::string variant;
    std::uint64_t last_use = 0;
    std::mutex loading;
    ModulePtr module;
  };

  std::shared_ptr<Entry> entry_for(const Program* program, std::string_view variant);

  std::size_t capacity_;
  std::mutex mutex_;
  std::unordered_multimap<std::size_t, std::shared_ptr<Entry>> entries_;  // By hash.
  std::uint64_t clock_ = 0;
};

}  // namespace serrate::detail::gpu
