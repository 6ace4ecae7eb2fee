// Sums of rows times a weight for each: embedding bags, attention, and their gradients.
//
// As separate kernel calls, that would copy each row, broadcast its weight, multiply and add, while
// memory idles. This fused kernel keeps a few vectors of accumulators in registers, and prefetches
// rows well ahead. It uses no FMA and keeps the order of summation, so the bits equal those of the
// separate calls.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

constexpr int kBlockVectors = 8;

// The rows of one sum: from `first` to `end` by `stride`. Each prefetches the row `ahead` rows
// later.
struct Walk {
  int64_t first;
  int64_t end;
  int64_t stride;
  int64_t ahead;
};

// AMD CPUs without AVX-512 gather a tenth faster with a shorter prefetch distance.
template <class T>
SERRATE_INLINE int64_t rows_ahead(const WeightedRows& given) {
  constexpr int64_t kLeastRows = 16;
  const bool shorter = given.ids != nullptr && is_amd() && kVectorBytes < 64;
  return larger(kLeastRows, (shorter ? 4 << 10 : 12 << 10) / (given.width * int64_t{sizeof(T)}));
}

// `kVectors` vectors of columns from `column`. If that is one, it has `lanes`.
template <class T, int kVectors, bool kOneHead>
SERRATE_INLINE void sum_block(T* sums, const WeightedRows& given, Walk walk, int64_t column,
                              int64_t lanes, bool continues) {
  static constexpr T kZeros[kVectors * kLanes<T>] = {};
  const auto read = [lanes](const T* from, int i) {
    return kVectors > 1 ? load(from + i * kLanes<T>) : load_partial(from, lanes);
  };
  Vec<T> totals[kVectors];
  int64_t heads[kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) {
    totals[i] = continues ? read(sums + column, i) : Vec<T>{};
    // Rows are short enough for 32 bits, which divide faster.
    const auto scaled_column = static_cast<uint32_t>((column + i * kLanes<T>)*given.heads);
    heads[i] = kOneHead ? 0 : scaled_column / static_cast<uint32_t>(given.width);
  }
  const T* rows = as<T>(given.rows) + column;
  for (int64_t row = walk.first; row < walk.end; row += walk.stride) {
    const int64_t later = smaller(row + walk.ahead, given.readable - 1);
    const T* coming = rows + (given.ids != nullptr ? given.ids[later] : later) * given.stride;
#pragma GCC unroll 8
    for (int64_t at = 0; at < kVectors * kLanes<T>; at += kLineBytes / sizeof(T)) {
      __builtin_prefetch(coming + at, 0, kIntoL2);
    }
    // A row need not be aligned to a cache line.
    __builtin_prefetch(coming + kVectors * kLanes<T> - 1, 0, kIntoL2);

    const int64_t id = given.ids != nullptr ? given.ids[row] : row;
    const T* from = id >= 0 ? rows + id * given.stride : kZeros;
    const T* weights = as<T>(given.weights) + (kOneHead ? row : row * given.heads);
    const auto add = [&](auto product) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) {
        totals[i] += product(read(from, i), splat<T, kLanes<T>>(weights[heads[i]]));
      }
    };
    if (given.rows_are_cotangents) {
      add([](Vec<T> x, Vec<T> weight) { return simd::multiply_cotangent(x, weight); });
    } else if (given.weights_are_cotangents) {
      add([](Vec<T> x, Vec<T> weight) { return simd::multiply_cotangent(weight, x); });
    } else {
      add([](Vec<T> x, Vec<T> weight) { return x * weight; });
    }
  }
  if constexpr (kVectors == 1) return store_up_to(sums + column, totals[0], lanes);
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) store(sums + column + i * kLanes<T>, totals[i]);
}

template <class T, bool kOneHead>
SERRATE_INLINE void sum_rows(T* sums, const WeightedRows& given, Walk walk, bool continues) {
  int64_t column = 0;
  const auto sum_blocks = [&]<int kVectors>() __attribute__((always_inline)) {
    for (; column + kVectors * kLanes<T> <= given.width; column += kVectors * kLanes<T>) {
      sum_block<T, kVectors, kOneHead>(sums, given, walk, column, kLanes<T>, continues);
    }
  };
  if constexpr (kOneHead) sum_blocks.template operator()<kBlockVectors>();
  sum_blocks.template operator()<kBlockVectors / 2>();
  sum_blocks.template operator()<kBlockVectors / 4>();
  for (; column < given.width; column += kLanes<T>) {
    sum_block<T, 1, kOneHead>(sums, given, walk, column, smaller(kLanes<T>, given.width - column),
                              continues);
  }
}

// The rows come by value, so that no store can alias them.
template <class T, bool kOneHead>
void sum_segments(T* sums, const WeightedRows given, SegmentRun run) {
  const int64_t ahead = rows_ahead<T>(given);
  for (int64_t i = 0; i < run.count; ++i, sums += given.width) {
    const int64_t first = run.offsets[i] - run.offsets[0];
    const int64_t end = run.offsets[i + 1] - run.offsets[0];
    sum_rows<T, kOneHead>(sums, given, {first, end, 1, ahead}, false);
  }
}

// The rows of accumulators take turns over small groups of rows, so that memory is read nearly in
// order.
template <class T, bool kOneHead>
void sum_interleaved(T* totals, const WeightedRows given, int64_t rows, int64_t accumulator_rows) {
  const int64_t ahead = rows_ahead<T>(given);
  const int64_t turn = accumulator_rows == 1 ? rows : kRowsAtOnce * accumulator_rows;
  for (int64_t first = 0; first < rows; first += turn) {
    for (int64_t i = 0; i < accumulator_rows; ++i) {
      const Walk walk = {first + i, smaller(first + turn, rows), accumulator_rows, ahead};
      sum_rows<T, kOneHead>(totals + i * given.width, given, walk, true);
    }
  }
}

template <class T>
void segments(std::byte* to, const WeightedRows& given, SegmentRun run) {
  (given.heads == 1 ? sum_segments<T, true> : sum_segments<T, false>)(as<T>(to), given, run);
}

template <class T>
void accumulate(std::byte* totals, const WeightedRows& given, int64_t rows,
                int64_t accumulator_rows) {
  (given.heads == 1 ? sum_interleaved<T, true> : sum_interleaved<T, false>)(as<T>(totals), given,
                                                                            rows, accumulator_rows);
}

}  // namespace

void install_weighted_sums(Kernels& kernels) {
  kernels.weighted[kIndexOf<float>] = {segments<float>, accumulate<float>};
  kernels.weighted[kIndexOf<double>] = {segments<double>, accumulate<double>};
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
