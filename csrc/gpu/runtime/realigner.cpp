#include "gpu/engine.hpp"

namespace serrate::detail::gpu {

Argument GpuEngine::Realigner::input(Memory memory, i64 bytes, int alignment) {
  if (is_aligned(memory, alignment)) return reads(memory);
  stand_ins_.push_back({engine_.allocate(bytes), {}});
  const BufferPtr& buffer = stand_ins_.back().buffer;
  engine_.copy({buffer.get()}, memory, bytes);
  return reads(buffer);
}

Argument GpuEngine::Realigner::output(Memory memory, i64 bytes, int alignment) {
  if (is_aligned(memory, alignment)) return writes(memory);
  stand_ins_.push_back({engine_.allocate(bytes), memory});
  return writes(stand_ins_.back().buffer);
}

void GpuEngine::Realigner::write_back() {
  for (const auto& [buffer, output] : stand_ins_) {
    if (output.buffer != nullptr) engine_.copy(output, {buffer.get()}, buffer->bytes);
  }
}

}  // namespace serrate::detail::gpu
