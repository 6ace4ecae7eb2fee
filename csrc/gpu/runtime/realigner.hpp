// Passes aligned copies of the rare operands that start between two of a kernel's vectors, so that
// alignment needs no kernel of its own.
#pragma once

#include <vector>

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

class Realigner {
 public:
  explicit Realigner(Runtime& runtime) : runtime_(runtime) {}
  Argument input(Memory memory, i64 bytes, int alignment);
  Argument output(Memory memory, i64 bytes, int alignment);
  void write_back();

 private:
  struct Copy {
    BufferPtr buffer;
    Memory output;  // Null for an input.
  };

  Runtime& runtime_;
  std::vector<Copy> copies_;
};

}  // namespace serrate::detail::gpu
