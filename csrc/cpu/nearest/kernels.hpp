// The nearest family's kernels for one instruction set. Like cpu/kernels.hpp, and for the same
// reason, this header defines no function.
//
// Costs are stored as signed integers of their own size that have the same order, with NaN as the
// largest: the bits, with all but the sign flipped in a negative one.
#pragma once

#include <cstdint>

namespace serrate::detail::cpu {

inline constexpr int kKeysAtOnce = 32;
inline constexpr int kQueriesAtOnce = 4;

template <class T, class Cost>
struct NearestKernels {
  // Writes kQueriesAtOnce rows of `count` costs, a multiple of kKeysAtOnce. The queries are
  // (width, kQueriesAtOnce), and the keys (count / kKeysAtOnce, width, kKeysAtOnce).
  using Costs = void (*)(Cost* to, const T* queries, const T* keys, int count, std::int64_t width);
  Costs distances;
  Costs negated_dots;
  // Lists, in no order, the positions of some costs up to `limit`, which include those of the best
  // k that are. Returns how many. It pads the costs to a multiple of kKeysAtOnce, and `found` needs
  // room for count + 1.
  int (*shortlist)(std::uint64_t* found, Cost* costs, int count, Cost limit, std::int64_t k);
};

}  // namespace serrate::detail::cpu
