// The primitives of attention's two passes.
#pragma once

#include <cstdint>
#include <functional>

#include "ops/internal.hpp"

namespace serrate::detail {

inline constexpr std::string_view kAttentionName = "attention";

// Where each input is. The scale is a float64 scalar, and the window's bounds are int64 scalars.
enum AttentionInput : std::uint8_t {
  kQueries,
  kKeys,
  kValueRows,
  kScale,
  kLeft,
  kRight,
  kFirstOperand
};

struct Formula;

struct AttentionAttrs {
  const Formula* formula = nullptr;  // Null with neither a score nor dropout.
  std::int64_t digest = 0;           // The formula's, which names it outside this process.
  SERRATE_ATTRS(formula, digest)
};

// (q, k, v, scale, left, right, the formula's operands...), AttentionAttrs: the tuple (out,
// logsumexp).
extern const Primitive kAttention;

// The same inputs, and then (out, logsumexp, their two cotangents): the tuple (dq, dk, dv). The
// last cotangent may be a scalar, which stands for zeros.
extern const Primitive kAttentionGradients;
inline constexpr int kPullbackInputs = 4;

// Throws unless q, k and v fit one another.
void check_attention(const Call& call);

// The derivative of an elementwise function at `x`.
using Differentiate =
    std::function<Array(const std::function<Array(const Array&)>& function, const Array& x)>;

// Calls kAttentionGradients for a call of kAttention.
Inputs attention_gradients(const Call& forward, const Inputs& pullback,
                           const Differentiate& differentiate);

// What a call of kAttention gives, from other ops, and in the compute type.
Inputs attention_by_pairs(const Call& call);

}  // namespace serrate::detail
