#include "cuda/join/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "cuda/kernel_text.hpp"
#include "gpu/codegen/emitter.hpp"

namespace serrate::detail::cuda_engine {

using gpu::i64;
using gpu::u64;

#include "cuda/join/kernels/join_arguments.h"

gpu::Source join_source(const gpu::Target& target) {
  return {message(gpu::common_text(target), kJoinArgumentsText, kJoinText), {"join_runs"}, target};
}

void run_join(gpu::Runtime& runtime, const JoinLaunch& join) {
  const gpu::ModulePtr module = runtime.module_for(nullptr, "join", join_source);
  JoinTable table = {};
  for (auto runs = join.runs; !runs.empty(); runs = runs.subspan(table.count)) {
    table.count = std::min<i64>(std::ssize(runs), kJoinRuns);
    gpu::Arguments arguments = {gpu::by_value(table), gpu::writes(join.to)};
    i64 blocks = 0;
    for (i64 i = 0; i < table.count; ++i) {
      const ByteRun& run = runs[i];
      table.runs[i] = {reinterpret_cast<u64>(run.from), run.start, run.bytes, blocks};
      blocks += gpu::divide_up(run.bytes, kJoinBlockBytes);
      // The driver ignores arguments past the kernel's own, but the engine orders work on them.
      if (run.buffer != nullptr) arguments.push_back(gpu::reads(Memory{run.buffer}));
    }
    runtime.launch(*module, 0, blocks, arguments);
  }
}

}  // namespace serrate::detail::cuda_engine
