#include "gpu/offsets/source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

Source length_source(const Target& target) {
  constexpr int kMaxWarps = 64;  // Each thread of a scan adds up the sums of all its block's warps.
  Target fitted = target.with_shared_bytes(sizeof(LengthRange) + sizeof(u64));
  fitted.threads = std::min(fitted.threads, kMaxWarps * target.warp);
  return {message(common_text(fitted), kSegmentArgumentsText, kOffsetsArgumentsText, kOffsetsText,
                  kScheduleText),
          {"measure_lengths", "write_offsets", "build_schedule", "clear_schedule"},
          fitted};
}

Source table_source(const Target& target) {
  const Source lengths = length_source(target);
  return {message(lengths.text, kCheckedTablesText),
          {"small_table", "widen_lengths", "check_table", "compare_tables", "spoil"},
          lengths.target};
}

}  // namespace serrate::detail::gpu
