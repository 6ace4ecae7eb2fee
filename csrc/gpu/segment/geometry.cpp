#include "gpu/segment/geometry.hpp"

#include <algorithm>
#include <bit>

#include "gpu/codegen/emitter.hpp"
#include "gpu/runtime/arguments.hpp"
#include "gpu/segment/online_softmax.hpp"

namespace serrate::detail::gpu {

Geometry::Geometry(const Program& program, std::int64_t width) {
  constexpr int kMaxTeamThreads = 256;
  constexpr int kThinTeamThreads = 64;
  constexpr int kMinBlockThreads = 128;
  columns = static_cast<int>(std::min<std::int64_t>(width & -width, 4));
  // A narrow column tile keeps a medium segment's rows in cache between passes.
  const std::int64_t max_lanes = columns == 4 ? 8 : 16;
  lanes = static_cast<int>(std::bit_ceil<u64>(std::min(width / columns, max_lanes)));
  one_pack = lanes == 1;
  // With so few bytes in a row, a deeper team would spend its time on the final tree reduction.
  const bool thin = columns == 1 && lanes < max_lanes;
  depth = std::min(kWarpThreads, (thin ? kThinTeamThreads : kMaxTeamThreads) / lanes);
  threads = one_pack ? kMinBlockThreads : lanes * depth;
  if (program.scan >= 0) {
    depth = kWarpThreads / lanes;
    threads = kMinBlockThreads;
  }
  // Bytes need wider packs to fill a load. Lanes and depth stay, and so does a sum's order.
  if (width % 8 == 0 && width >= 8 * max_lanes && vector_elements(program) == 16) columns = 8;
}

Geometry Geometry::fitted(const Program& program, const Target& target) const {
  if (target.has_warps()) return *this;
  if (program.scan >= 0) {
    Geometry alone = *this;
    alone.lanes = alone.depth = 1;
    alone.threads = std::min(threads, target.threads);
    return alone;
  }
  // A team is then a whole block, and folds through a Totals for each thread in shared memory.
  const i64 thread_bytes = std::max<i64>(totals_bytes(program) * columns, 1);
  const i64 most = std::clamp<i64>(target.shared_bytes / thread_bytes, 1, target.threads);
  const int room = static_cast<int>(std::bit_floor<u64>(most));
  // Shrink the depth before the lanes, which keep loads coalesced.
  Geometry result = *this;
  result.lanes = std::min(lanes, room);
  result.depth = std::min(depth, room / result.lanes);
  result.accumulators = depth / result.depth;
  result.threads = result.lanes * result.depth;
  return result;
}

i64 totals_bytes(const Program& program) {
  if (program.scan >= 0) return i64{3} * size_of(DType::float64);  // An aggregate, and a flag.
  i64 members = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind == Kind::reduce) members += info(instruction.reducer).accumulators();
  }
  const std::uint32_t online = online_passes(program);
  for (int pass = 0; pass < std::ssize(program.passes); ++pass) {
    if (is_online(online, pass)) members += std::ssize(program.passes[pass].reductions);
  }
  return members * size_of(DType::float64);
}

}  // namespace serrate::detail::gpu
