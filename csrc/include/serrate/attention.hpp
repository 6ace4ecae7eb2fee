#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "serrate/array.hpp"

namespace serrate {

/// With t = i + keys - queries, query i sees the keys from t - left to t + right. Nothing is no
/// bound.
struct Window {
  std::optional<std::int64_t> left = {};
  std::optional<std::int64_t> right = {};
};

/// Gives what replaces the scaled score `s` of head `h`, query position `i` and key position `j`.
/// It is traced on 0-D arrays, and may use elementwise ops and index the tensors that it captures.
using Score = std::function<Array(const Array& s, const Array& h, const Array& i, const Array& j)>;

struct AttentionOptions {
  std::optional<double> scale = {};  ///< 1 / sqrt(D) by default.
  bool causal = false;               ///< Sets the window's `right` to 0.
  Window window = {};
  Score score = {};
  double dropout = 0;                ///< The chance of dropping a weight. It needs a seed.
  std::optional<Operand> seed = {};  ///< An integer, a 0-D Tensor, or one for each segment.
};

template <class A>
struct Attended {
  A out;
  A logsumexp;  ///< Shaped like `out` without its last axis, in float32 or float64.
};

/// Each query attends to the keys of its own segment. q is (B, kRagged, H, D), k is
/// (B, kRagged, G, D) and v is (B, kRagged, G, E), where G divides H. Rank 3 is one head, and any
/// of them may be dense. The result is like q, with E for D. A query that sees no key gives zeros.
SERRATE_API Array attention(const Array& q, const Array& k, const Array& v,
                            const AttentionOptions& options = {});
SERRATE_API Attended<Array> attention_with_logsumexp(const Array& q, const Array& k, const Array& v,
                                                     const AttentionOptions& options = {});

}  // namespace serrate
