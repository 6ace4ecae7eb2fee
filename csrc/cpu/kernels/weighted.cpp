// Sums of wide rows times a weight for each: embedding bags, attention, and their gradients.
//
// Step by step, that copies each row, repeats its weight, multiplies and adds, while memory idles.
// Here a few vectors of sums stay in registers, and rows are fetched well ahead. Each product is
// rounded before it is added, in the same order, so the bits are those of the separate steps.
#include "cpu/kernels/table.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

constexpr int kBlockVectors = 8;
// Rows are fetched this far ahead, whichever is further.
constexpr int64_t kRowsAhead = 16;
constexpr int64_t kBytesAhead = 12 << 10;

// `kVectors` vectors of columns from `column`. If that is one, it has `lanes`.
template <class T, int kVectors, bool kOneHead>
SERRATE_INLINE void sum_block(T* sums, const WeightedRows& given, int64_t first, int64_t end,
                              int64_t column, int64_t lanes, int64_t ahead, bool continues) {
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
    const auto place = static_cast<uint32_t>((column + i * kLanes<T>)*given.heads);
    heads[i] = kOneHead ? 0 : place / static_cast<uint32_t>(given.width);
  }
  const T* rows = as<T>(given.rows) + column;
  for (int64_t row = first; row < end; ++row) {
    const int64_t later = smaller(row + ahead, given.readable - 1);
    const T* coming = rows + (given.ids != nullptr ? given.ids[later] : later) * given.width;
#pragma GCC unroll 8
    for (int64_t at = 0; at < kVectors * kLanes<T>; at += kLineBytes / sizeof(T)) {
      __builtin_prefetch(coming + at, 0, kIntoSecondLevel);
    }
    // Rows need not start a line.
    __builtin_prefetch(coming + kVectors * kLanes<T> - 1, 0, kIntoSecondLevel);

    const int64_t id = given.ids != nullptr ? given.ids[row] : row;
    const T* from = id >= 0 ? rows + id * given.width : kZeros;
    const T* weights = as<T>(given.weights) + (kOneHead ? row : row * given.heads);
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) totals[i] += read(from, i) * weights[heads[i]];
  }
  if constexpr (kVectors == 1) return store_up_to(sums + column, totals[0], lanes);
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) store(sums + column + i * kLanes<T>, totals[i]);
}

template <class T, bool kOneHead>
void sum_segments(T* sums, const WeightedRows given, Run run, bool continues) {
  const int64_t ahead = larger(kRowsAhead, kBytesAhead / (given.width * int64_t{sizeof(T)}));
  for (int64_t i = 0; i < run.count; ++i, sums += given.width) {
    const int64_t first = run.offsets[i] - run.offsets[0];
    const int64_t end = run.offsets[i + 1] - run.offsets[0];
    int64_t column = 0;
    const auto sum_blocks = [&]<int kVectors>() {
      for (; column + kVectors * kLanes<T> <= given.width; column += kVectors * kLanes<T>) {
        sum_block<T, kVectors, kOneHead>(sums, given, first, end, column, kLanes<T>, ahead,
                                         continues);
      }
    };
    if constexpr (kOneHead) sum_blocks.template operator()<kBlockVectors>();
    sum_blocks.template operator()<kBlockVectors / 2>();
    for (; column < given.width; column += kLanes<T>) {
      sum_block<T, 1, kOneHead>(sums, given, first, end, column,
                                smaller(kLanes<T>, given.width - column), ahead, continues);
    }
  }
}

template <class T>
void weighted_sums(std::byte* to, const WeightedRows& rows, Run run, bool continues) {
  // By value, so that no store can alias them.
  (rows.heads == 1 ? sum_segments<T, true> : sum_segments<T, false>)(as<T>(to), rows, run,
                                                                     continues);
}

}  // namespace

void install_weighted_sums(Kernels& kernels) {
  kernels.weighted[kIndexOf<float>] = weighted_sums<float>;
  kernels.weighted[kIndexOf<double>] = weighted_sums<double>;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
