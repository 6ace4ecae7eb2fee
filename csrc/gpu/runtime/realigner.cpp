#include "gpu/runtime/realigner.hpp"

namespace serrate::detail::gpu {

Argument Realigner::input(Memory memory, i64 bytes, int alignment) {
  if (is_aligned(memory, alignment)) return reads(memory);
  copies_.push_back({runtime_.allocate(bytes), {}});
  const BufferPtr& buffer = copies_.back().buffer;
  runtime_.copy({buffer.get()}, memory, bytes);
  return reads(buffer);
}

Argument Realigner::output(Memory memory, i64 bytes, int alignment) {
  if (is_aligned(memory, alignment)) return writes(memory);
  copies_.push_back({runtime_.allocate(bytes), memory});
  return writes(copies_.back().buffer);
}

void Realigner::write_back() {
  for (const auto& [buffer, output] : copies_) {
    if (output.buffer != nullptr) runtime_.copy(output, {buffer.get()}, buffer->bytes);
  }
}

}  // namespace serrate::detail::gpu
