#include "gpu/window/launch.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

#include "gpu/window/kernels/window_arguments.h"

enum WindowKernel : std::uint8_t { kShortWindows, kTotalBlocks, kLongWindows };

// Writes the windows of one level, after those of the levels that it needs.
void run_level(Runtime& runtime, const Module& module, const WindowLaunch& launch,
               const WindowLevel& level, Memory from, Memory to) {
  const auto blocks_for = [&](i64 tasks) {
    return divide_up(tasks * launch.width, module.target.threads);
  };
  const Arguments arguments = {by_value(level), offsets_of(launch), reads(from), writes(to)};
  if (level.size <= kShortWindow) {
    return runtime.launch(module, kShortWindows, blocks_for(level.rows), arguments);
  }

  WindowLevel next = level;
  next.shift += kWindowBlockShift;
  next.rows /= kWindowBlock;
  next.size = (level.size - 1) / kWindowBlock - 1;
  next.averages = 0;
  BufferPtr windows;
  if (launch.max_length() >> level.shift > kWindowBlock) {
    const i64 bytes = next.rows * launch.width * size_of(launch.dtype);
    const BufferPtr totals = runtime.allocate(bytes);
    windows = runtime.allocate(bytes);
    runtime.launch(module, kTotalBlocks, blocks_for(next.rows),
                   {by_value(next), offsets_of(launch), reads(from), writes(totals)});
    run_level(runtime, module, launch, next, {totals.get()}, {windows.get()});
  }
  runtime.launch(module, kLongWindows, blocks_for(divide_up(level.rows, kWindowBlock)),
                 join(arguments, {reads(windows)}));
}

}  // namespace

Source window_source(Op fold, DType dtype, const Target& target) {
  // Adding -0 leaves the sign of a zero alone.
  const std::string start = fold == Op::add ? "-(Number)0" : identity(identity_of(fold), dtype);
  return {message(common_text(target), number_types(dtype), op_functions({fold}, dtype),
                  "#define FOLD ", function_name(fold, dtype), "\n#define IDENTITY ((Number)",
                  start, ")\n", kSegmentArgumentsText, kTasksText, kRowSearchText,
                  kWindowArgumentsText, kWindowText),
          {"short_windows", "total_blocks", "long_windows"},
          target};
}

void run(Runtime& runtime, const WindowLaunch& launch) {
  const Op fold = launch.op == RollingOp::max   ? Op::maximum
                  : launch.op == RollingOp::min ? Op::minimum
                                                : Op::add;
  const std::string variant = message("window ", info(fold).name, ' ', launch.dtype);
  const ModulePtr module = runtime.module_for(nullptr, variant, [&](const Target& target) {
    return window_source(fold, launch.dtype, target);
  });
  const WindowLevel batch = {.count = launch.count,
                             .length = launch.length,
                             .width = divisor(launch.width),
                             .shift = 0,
                             .rows = launch.total(),
                             .size = launch.size,
                             .averages = launch.op == RollingOp::mean ? 1 : 0};
  run_level(runtime, *module, launch, batch, launch.from, launch.to);
}

}  // namespace serrate::detail::gpu
