// What the attention family is given to run. As in launch.hpp, the caller has checked everything.
//
// For each segment and head, with query i and key j counted from the segment's start:
//
//   s[i, j] = score(scale * dot(q[i], k[j])), or -inf outside the window
//   logsumexp[i] = log(sum(exp(s[i, :])))
//   out[i] = sum(exp(s[i, j] - logsumexp[i]) * dropout[i, j] * v[j] for each j)
//
// A query whose scores are all -inf gives zeros and a logsumexp of -inf, and passes no gradient.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "program/launch.hpp"

namespace serrate::detail {

inline constexpr std::int64_t kMaxHeadWidth = 512;
// Of the queries or keys in a batch, times the heads, and of the segments.
inline constexpr std::int64_t kMaxAttentionRows = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t kMaxAttentionLength = (std::int64_t{1} << 30) - 1;  // Of a segment.

// An input with a vector for each row and head. Head h of a segment's row r starts
// segment * segment_stride + (start + r) * row_stride + h * head_stride elements from `memory`,
// where `start` is the segment's first row in the batch. Any stride may be 0 or negative. A vector
// is contiguous, and aligned to AttentionLaunch::alignment.
struct HeadsOperand {
  Memory memory;
  std::int64_t segment_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t head_stride = 0;
};

enum class ScoreSource : std::uint8_t {
  score,   // scale * dot(q[i], k[j]), in the compute type.
  head,    // These three are int32.
  query,   //
  key,     //
  tensor,  // The contiguous table of a lookup, or else one element for each segment.
};

struct ScoreInput {
  ScoreSource source = ScoreSource::tensor;
  Memory memory;                    // Only for a tensor.
  std::int64_t segment_stride = 0;  // In elements, for a tensor that is loaded.
};

// An elementwise Program that runs on each pair of a query and a key. Only a pair inside the window
// may raise a fault.
struct ScoreProgram {
  const Program* program = nullptr;
  std::span<const ScoreInput> inputs;
  std::span<const std::uint64_t> scalars;

  // Which of its stores give each of these, in the compute type, or -1.
  int score = -1;    // Replaces the scaled score.
  int slope = -1;    // The derivative of that by the scaled score. Only a backward pass needs it.
  int dropout = -1;  // Multiplies the weight after the softmax. It is finite for any pair.
};

// The results are contiguous, with the dtype and shape of q, k and v. Every element is written.
struct AttentionGradients {
  HeadsOperand out_cotangent;
  Memory logsumexp_cotangent;  // Laid out like the logsumexp, or null for zeros.
  Memory q;
  Memory k;
  Memory v;
};

// There is at least one query, but there may be no keys. The bits of a segment's results depend on
// nothing outside that segment, nor on addresses or the number of threads.
struct AttentionLaunch {
  DType dtype = DType::float32;  // A float type. Half types accumulate in float32.
  Segmentation queries;
  Segmentation keys;  // As many segments as `queries` has.
  std::int64_t heads = 1;
  std::int64_t groups = 1;       // The heads of k and v. Head h reads group h / (heads / groups).
  std::int64_t key_width = 1;    // Of q and k.
  std::int64_t value_width = 1;  // Of v and `out`.
  HeadsOperand q;
  HeadsOperand k;
  HeadsOperand v;

  double scale = 1;
  // With t = i + keys - queries, query i sees the keys from t - left to t + right. Neither is
  // further from 0 than kMaxAttentionLength, which is no bound.
  std::int64_t left = kMaxAttentionLength;
  std::int64_t right = kMaxAttentionLength;
  ScoreProgram score;

  Memory out;        // Contiguous (queries, heads, value_width), and aligned like q.
  Memory logsumexp;  // Contiguous (queries, heads), in the compute type.
  // With these it is the backward pass, which reads `out` and `logsumexp`, and must see through
  // their rounding. A huge logsumexp has lost the log of the sum, so exp(s - logsumexp) is divided
  // by its own sum over the keys. In a half type, sum(d_out * out) is too coarse, and is taken from
  // the weights instead.
  std::optional<AttentionGradients> gradients;

  // In bytes: the largest power of two, up to 16, that divides the size of every vector.
  std::int64_t alignment() const {
    const std::int64_t bytes = (key_width | value_width) * size_of(dtype);
    return std::min<std::int64_t>(bytes & -bytes, 16);
  }
};

}  // namespace serrate::detail
