// Per-thread scratch memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace serrate::detail::cpu {

// Working memory for one thread during one launch, aligned to a cache line. It is cached in a
// thread-local for the next launch, so a small call neither allocates nor needs a large stack.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::byte* data() const { return arena_.data.get(); }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };
  struct Arena {
    std::unique_ptr<std::byte, Free> data;
    std::int64_t bytes = 0;
  };

  static Arena& cached(int nesting);

  int nesting_;  // How many others this thread holds.
  Arena arena_;
};

}  // namespace serrate::detail::cpu
