// Launches the attention family (see kernels/attention_tiles.h).
#pragma once

#include <array>
#include <functional>

#include "gpu/attention/source.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

// On the portable kernels.
void run(Runtime& runtime, const AttentionLaunch& attention);

// For each list of a tile schedule, the most pairs of a tile and a head that it can hold.
using WorkBounds = std::array<i64, kTileLists>;

// Schedules the tiles of each pass, and has `launch_pass` run its kernels on the given arguments.
void run_attention_passes(
    Runtime& runtime, const AttentionLaunch& attention,
    const std::function<TileSizes(AttentionPass)>& sizes_of,
    const std::function<void(AttentionPass, const WorkBounds&, const Arguments&)>& launch_pass);

}  // namespace serrate::detail::gpu
