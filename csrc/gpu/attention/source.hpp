// The source that all attention kernels start with, and that of the portable ones.
#pragma once

#include <string>

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"
#include "program/attention.hpp"

namespace serrate::detail::gpu {

#include "gpu/attention/kernels/attention_arguments.h"

// All that the kernels depend on, besides the score Program. Lengths, heads and windows are data.
std::string attention_variant(const AttentionLaunch& attention);

// Up to and including kernels/attention_tiles.h. The score Program becomes:
//
//   HeadValues head_values(operands, segment, head)       what is the same for all pairs of a head
//   Scored scored(operands, of_head, score, query, key, is_seen)   a pair's score, slope and
//   dropout
//
// Only a pair that `is_seen` notes a fault. `fast_math` is text that defines approximate tanh and
// division for them (see cuda/attention/kernels/fast_math.cuh).
std::string attention_preamble(const AttentionLaunch& attention, const Target& target,
                               std::string_view fast_math = "");

// A forward module has the first, and a backward module the other two.
enum class AttentionPass : std::uint8_t { forward, query_gradient, key_gradients };

// It has a kernel for each of its passes (see kernels/portable_attention.h).
Source attention_source(const AttentionLaunch& attention, const Target& target = {});
// The rows of a tile, for the target of that Source.
int attention_tile_rows(const AttentionLaunch& attention, const Target& target);

Source tile_schedule_source(const Target& target = {});

}  // namespace serrate::detail::gpu
