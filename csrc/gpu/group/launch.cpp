#include "gpu/group/launch.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

enum LeaderKernel : std::uint8_t { kElectLeaders, kReadLeaders };

}  // namespace

Source leaders_source(const Target& target) {
  return {message(common_text(target), kLeadersText), {"elect_leaders", "read_leaders"}, target};
}

void run(Runtime& runtime, const LeaderLaunch& launch) {
  const ModulePtr module = runtime.module_for(
      nullptr, "leaders", [](const Target& target) { return leaders_source(target); });
  const BufferPtr elected = runtime.allocate(launch.count * sizeof(std::uint32_t));
  const i64 blocks = divide_up(launch.rows, module->target.threads);
  runtime.launch(*module, kElectLeaders, blocks,
                 {by_value(launch.rows), reads(launch.ids), writes(elected)});
  runtime.launch(
      *module, kReadLeaders, blocks,
      {by_value(launch.rows), reads(launch.ids), reads(elected), writes(launch.leaders)});
}

}  // namespace serrate::detail::gpu
