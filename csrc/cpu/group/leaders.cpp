// Elects the last row of each id.
#include "cpu/families.hpp"

namespace serrate::detail::cpu {

void run_leaders(const LeaderLaunch& launch, Pool& pool) {
  const auto* ids = reinterpret_cast<const std::int64_t*>(launch.ids.address());
  auto* leaders = reinterpret_cast<std::int64_t*>(launch.leaders.address());
  // It needs no clearing: only the entries that are written are read.
  const BufferPtr buffer = pool.allocate(launch.count * sizeof(std::uint32_t));
  auto* elected = static_cast<std::uint32_t*>(buffer->data);
  for (std::int64_t row = 0; row < launch.rows; ++row) {
    if (ids[row] >= 0) elected[ids[row]] = static_cast<std::uint32_t>(row);
  }
  for (std::int64_t row = 0; row < launch.rows; ++row) {
    leaders[row] = ids[row] < 0 ? -1 : std::int64_t{elected[ids[row]]};
  }
}

}  // namespace serrate::detail::cpu
