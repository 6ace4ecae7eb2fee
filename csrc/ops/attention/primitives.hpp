// The primitives of attention's two passes.
#pragma once

#include <cstdint>

#include "ops/internal.hpp"

namespace serrate::detail {

inline constexpr std::string_view kAttentionName = "attention";

// Where each input is. The scale is a float64 scalar, and the window's bounds are int64 scalars.
enum AttentionInput : std::uint8_t { kQueries, kKeys, kValueRows, kScale, kLeft, kRight };

// (q, k, v, scale, left, right): the tuple (out, logsumexp).
extern const Primitive kAttention;

// The same inputs, and then (out, logsumexp, their two cotangents): the tuple (dq, dk, dv). The
// last cotangent may be a scalar, which stands for zeros.
extern const Primitive kAttentionGradients;
inline constexpr int kPullbackInputs = 4;

// Calls kAttentionGradients for a call of kAttention.
Inputs attention_gradients(const Call& forward, const Inputs& pullback);

}  // namespace serrate::detail
