// The costs of a tile of pairs, and the few of a query's costs that may be among its best.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/nearest/kernels.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <class Cost>
constexpr Cost kWorstCost = static_cast<Cost>(~uint64_t{0} >> (65 - 8 * sizeof(Cost)));

template <bool kIsDot, FloatVector V>
SERRATE_INLINE Mask<V> ordered_cost(V sum) {
  using Cost = Lane<Mask<V>>;
  // Subtracting from zero never gives -0.
  auto bits = bit_cast<Mask<V>>(kIsDot ? V{} - sum : sum);
  if constexpr (kIsDot) bits ^= (bits < 0) & kWorstCost<Cost>;
  return select(sum == sum, bits, splat(kWorstCost<Cost>));  // NOLINT(misc-redundant-expression)
}

template <bool kIsDot, class T, class Cost>
void tile_costs(Cost* to, const T* queries, const T* keys, int count, int64_t width) {
  constexpr int kVectors = 2;
  for (int first = 0; first < count; first += kVectors * kLanes<T>) {
    const T* group = keys + (first & -kKeysAtOnce) * width + (first & (kKeysAtOnce - 1));
    Vec<T> sums[kQueriesAtOnce][kVectors] = {};
    for (int64_t column = 0; column < width; ++column) {
#pragma GCC unroll 4
      for (int q = 0; q < kQueriesAtOnce; ++q) {
        const Vec<T> query = splat(queries[column * kQueriesAtOnce + q]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
          const Vec<T> key = load(group + column * kKeysAtOnce + v * kLanes<T>);
          const Vec<T> apart = query - key;
          sums[q][v] = kIsDot ? mul_add(query, key, sums[q][v]) : mul_add(apart, apart, sums[q][v]);
        }
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < kQueriesAtOnce; ++q) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        store(to + (q * count + first + v * kLanes<T>), ordered_cost<kIsDot>(sums[q][v]));
      }
    }
  }
}

// Bit i is set if cost i of kKeysAtOnce is at most `limit`.
template <class Cost>
SERRATE_INLINE uint32_t costs_up_to(const Cost* costs, Cost limit) {
  uint32_t above = 0;
#pragma GCC unroll 16
  for (int at = 0; at < kKeysAtOnce; at += kLanes<Cost>) {
    above |= lane_bits(load(costs + at) > splat(limit)) << at;
  }
  return ~above;
}

// Of kKeysAtOnce costs: the highest that has fewer than k below it.
template <class Cost>
SERRATE_INLINE Cost kth_lowest_cost(const Cost* costs, Cost k) {
  const Vec<Cost> none = splat<Cost>(-kWorstCost<Cost>);
  Vec<Cost> highest = none;
  for (int at = 0; at < kKeysAtOnce; at += kLanes<Cost>) {
    const Vec<Cost> own = load(costs + at);
    Vec<Cost> below = {};
#pragma GCC unroll 32
    for (int other = 0; other < kKeysAtOnce; ++other) below -= splat(costs[other]) < own;
    const Vec<Cost> among = select(below < k, own, none);
    highest = among > highest ? among : highest;
  }
  Cost kth = highest[0];
  for (int lane = 1; lane < kLanes<Cost>; ++lane) kth = highest[lane] > kth ? highest[lane] : kth;
  return kth;
}

// Lowers a limit by bisection, until hardly more than k costs are within it.
template <class Cost>
Cost tightened_limit(const Cost* costs, int count, Cost limit, int64_t k) {
  const auto within = [=](Cost tried) {
    int total = 0;
    for (int first = 0; first < count; first += kKeysAtOnce) {
      total += __builtin_popcount(costs_up_to(costs + first, tried));
    }
    return total;
  };
  Cost low = -kWorstCost<Cost>;
  for (int kept = within(limit); kept > k + k / 8 && low < limit;) {
    const Cost middle = (low & limit) + ((low ^ limit) >> 1);  // Their sum may overflow.
    if (const int below = within(middle); below >= k) {
      limit = middle;
      kept = below;
    } else {
      low = middle + 1;
    }
  }
  return limit;
}

template <class Cost>
int shortlist_costs(uint64_t* found, Cost* costs, int count, Cost limit, int64_t k) {
  constexpr int kVectors = kKeysAtOnce / kLanes<Cost>;
  for (int i = count; i % kKeysAtOnce != 0; ++i) costs[i] = kWorstCost<Cost>;

  // The lanes' lowest are different costs, so none of the best k is above the kth of them.
  if (k <= kKeysAtOnce && k < count) {
    Vec<Cost> lowest[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) lowest[v] = load(costs + v * kLanes<Cost>);
    for (int first = kKeysAtOnce; first < count; first += kKeysAtOnce) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const Vec<Cost> next = load(costs + first + v * kLanes<Cost>);
        const Vec<Cost> so_far = lowest[v];
        lowest[v] = next < so_far ? next : so_far;
      }
    }
    Cost lanes[kKeysAtOnce];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) store(lanes + v * kLanes<Cost>, lowest[v]);
    const int hopeful = __builtin_popcount(costs_up_to(lanes, limit));
    if (hopeful == 0) return 0;
    if (hopeful >= k) limit = kth_lowest_cost(lanes, static_cast<Cost>(k));
  }
  // For a larger k the lanes let too many pass.
  if (k > kKeysAtOnce * 3 / 4 && k < count / 2) limit = tightened_limit(costs, count, limit, k);

  // `found` is a queue of a group's first position and a bit for each of its costs that is left. An
  // entry turns into one position, and the rest go to the back. So no branch depends on a cost.
  int size = 0;
  for (int first = 0; first < count; first += kKeysAtOnce) {
    uint32_t bits = costs_up_to(costs + first, limit);
    if (count - first < kKeysAtOnce) bits &= (1U << (count - first)) - 1;
    found[size] = static_cast<uint64_t>(first) << 32 | bits;
    size += bits != 0 ? 1 : 0;
  }
  for (int i = 0; i < size; ++i) {
    const uint64_t entry = found[i];
    const uint64_t rest = entry & (entry - 1);
    found[i] = (entry >> 32) + __builtin_ctzll(entry);
    found[size] = rest;
    size += static_cast<uint32_t>(rest) != 0 ? 1 : 0;
  }
  return size;
}

template <class T, class Cost>
constexpr NearestKernels<T, Cost> kNearestKernels = {
    tile_costs<false, T, Cost>, tile_costs<true, T, Cost>, shortlist_costs<Cost>};

}  // namespace

void install_nearest(Kernels& kernels) {
  kernels.nearest32 = &kNearestKernels<float, int32_t>;
  kernels.nearest64 = &kNearestKernels<double, int64_t>;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
