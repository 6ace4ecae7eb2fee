#include "gpu/sort/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

int digit_bits(const Target& target) { return target.has_warps() ? 8 : 4; }

bool stages_tiles(const Target& target) { return target.shared_bytes >= Target{}.shared_bytes; }

Source sort_source(int key_bytes, bool keys_only, const Target& target) {
  const i64 warp_bytes = i64{sizeof(std::uint32_t)} << digit_bits(target);
  // The counts get a third of the shared memory, and a staged tile the rest.
  const Target fitted = target.with_shared_bytes(3 * warp_bytes / target.warp);
  std::vector<const char*> kernels = {"sort_segments", "count_tiles", "scatter_tiles",
                                      "measure_groups"};
  if (stages_tiles(target)) kernels.push_back("sort_in_blocks");
  return {message(common_text(fitted), "#define KEY u", 8 * key_bytes, "\n",
                  define("KEYS_ONLY", keys_only ? 1 : 0), define("DIGIT_BITS", digit_bits(target)),
                  define("STAGES", stages_tiles(target) ? 1 : 0), kSegmentArgumentsText, kTasksText,
                  kSortArgumentsText, kRadixPassText, stages_tiles(target) ? kBlockSortText : "",
                  kSortText, kLongSortText),
          std::move(kernels), fitted};
}

}  // namespace serrate::detail::gpu
