#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace serrate::detail::cpu {

// Working memory for one thread during one launch, aligned to a cache line. The thread keeps it for
// its next launch, so a small call neither allocates nor needs much of a stack.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::byte* data() const { return block_.data.get(); }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };
  struct Block {
    std::unique_ptr<std::byte, Free> data;
    std::int64_t bytes = 0;
  };

  static Block& kept();

  Block block_;
};

}  // namespace serrate::detail::cpu
