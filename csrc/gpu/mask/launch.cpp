#include "gpu/mask/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/runtime/realigner.hpp"

namespace serrate::detail::gpu {
namespace {

enum MaskKernel : std::uint8_t { kCountTrue, kListTrue };

constexpr int kMaskLineBytes = 16;

}  // namespace

Source mask_source(const Target& target) {
  constexpr int kMaxWarps = 64;  // Each thread of a scan adds up the sums of all its block's warps.
  Target fitted = target.with_shared_bytes(kMaskLineBytes * sizeof(std::uint16_t) + sizeof(u64));
  fitted.threads = std::min(fitted.threads, kMaxWarps * target.warp);
  return {message(common_text(fitted), kMaskText), {"count_true", "list_true"}, fitted};
}

void run(Runtime& runtime, const MaskLaunch& mask) {
  const ModulePtr module =
      runtime.module_for(nullptr, "mask", [](const Target& target) { return mask_source(target); });
  const i64 part = mask.part_size();
  Realigner realigner(runtime);
  const Argument bytes = realigner.input(mask.mask, mask.size, kMaskLineBytes);
  if (mask.only_counts()) {
    runtime.launch(*module, kCountTrue, mask.parts(),
                   {by_value(mask.size), by_value(part), bytes, writes(mask.counts)});
  } else {
    runtime.launch(*module, kListTrue, mask.parts(),
                   {by_value(mask.size), by_value(part), bytes, reads(mask.counts),
                    by_value(mask.total), writes(mask.indices)});
  }
}

}  // namespace serrate::detail::gpu
