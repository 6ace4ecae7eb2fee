// Turns strided values into launches of the attention kernel family.
#pragma once

#include <cstdint>
#include <span>

#include "core/value.hpp"
#include "program/attention.hpp"

namespace serrate::detail {

// What both passes take. q, k and v are (B, rows, width) or (B, rows, heads, width), each dense or
// ragged, and have been checked against one another.
struct AttentionProblem {
  const Value& q;
  const Value& k;
  const Value& v;
  double scale;
  std::int64_t left;
  std::int64_t right;
  ScoreProgram score;
};

// The forward pass's results, and their cotangents.
struct AttentionPullback {
  const Value& out;
  const Value& logsumexp;
  const Value& out_cotangent;
  const Value* logsumexp_cotangent;  // Null for zeros.
};

inline std::int64_t heads_of(const Value& x) { return x.rank() == 4 ? x.shape[2] : 1; }
inline Segmentation segmentation_of(const Value& x) {
  return {x.segments.get(), x.shape[0], x.is_ragged() ? 0 : x.shape[1]};
}

// `results` are row-major specs, which are allocated and filled: the output and the logsumexp, or
// the gradients of q, k and v.
void launch_attention(const AttentionProblem& problem, std::span<Value> results);
void launch_attention_gradients(const AttentionProblem& problem, const AttentionPullback& pullback,
                                std::span<Value> results);

}  // namespace serrate::detail
