#include "gpu/nearest/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

Source nearest_source(DType dtype, bool is_dot, const Target& target) {
  // A block without warps has 32 times the queries, so small ones spread over a device's cores.
  Target fitted = target;
  if (!target.has_warps() && target.threads > kWarpThreads) fitted.threads = kWarpThreads;
  return {message(common_text(fitted), number_types(dtype), "#define KEY u", 8 * size_of(dtype),
                  "\n", define("IS_DOT", is_dot ? 1 : 0), kSegmentArgumentsText, kTasksText,
                  kNearestArgumentsText, kBestText, kRowSearchText, kNearestText),
          {"find_nearest"},
          fitted};
}

}  // namespace serrate::detail::gpu
