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

// Up to and including kernels/attention_tiles.h. With `fast_math`, the text that defines
// approximate ops, the score Program uses those (see score_source.hpp).
std::string attention_preamble(const AttentionLaunch& attention, const Target& target,
                               std::string_view fast_math = "");

// A launch takes the first, or with gradients the other two.
enum class AttentionPass : std::uint8_t { forward, query_gradient, key_gradients };

// The size of the kernels' Statistics.
int statistics_bytes(const AttentionLaunch& attention);

// One kernel (see kernels/portable_attention.h).
Source attention_source(const AttentionLaunch& attention, AttentionPass pass,
                        const Target& target = {});
// The rows of a tile, for the target of that Source.
int attention_tile_rows(const AttentionLaunch& attention, const Target& target);

Source tile_schedule_source(const Target& target = {});

}  // namespace serrate::detail::gpu
