// The attention kernels on tensor cores that a device gets, and their source.
#pragma once

#include "core/small_vector.hpp"
#include "cuda/tensor_cores.hpp"
#include "gpu/attention/source.hpp"

namespace serrate::detail::cuda_engine {

// One kernel of a pass (see kernels/flash_attention.cuh).
struct AttentionPreset {
  int first_list = 0;
  int last_list = 0;
  int warps = 1;
  int columns = 16;  // Of a tile of scores.
  int resident = 1;  // The blocks that fit a multiprocessor.
  bool uses_wgmma = false;
  int shared_bytes = 0;
};

struct AttentionPresets {
  gpu::TileSizes sizes;
  SmallVector<AttentionPreset, 3> kernels;  // Between them they take every list, in order.
};

bool suits_tensor_cores(const AttentionLaunch& attention, const Chip& chip);

// They depend on the widths and never on the lengths, so that new lengths compile nothing.
AttentionPresets attention_presets(const AttentionLaunch& attention, gpu::AttentionPass pass,
                                   const Chip& chip);

// Whether the scores must be scaled before their maximum is taken.
bool scales_first(const AttentionLaunch& attention);

// Each pass's kernels in turn.
gpu::Source attention_source(const AttentionLaunch& attention, const Chip& chip);

}  // namespace serrate::detail::cuda_engine
