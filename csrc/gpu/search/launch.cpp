#include "gpu/search/launch.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

Source search_source(DType dtype, const Target& target) {
  return {
      message(common_text(target), number_types(dtype), kSearchText), {"search_values"}, target};
}

void run(Runtime& runtime, const SearchLaunch& launch) {
  const ModulePtr module =
      runtime.module_for(nullptr, message("search ", launch.dtype),
                         [&](const Target& target) { return search_source(launch.dtype, target); });
  const i64 passes_equals = launch.passes_equals ? 1 : 0;
  runtime.launch(*module, 0, divide_up(launch.count, module->target.threads),
                 {by_value(launch.length), by_value(launch.count), by_value(passes_equals),
                  reads(launch.sorted), reads(launch.values), writes(launch.places)});
}

}  // namespace serrate::detail::gpu
