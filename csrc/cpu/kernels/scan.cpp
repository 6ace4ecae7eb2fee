// Scans along the rows of a tile.
//
// Each column is scanned sequentially, with its accumulator in a register: a vector of columns at a
// time, and then the remainder one by one. float32 accumulates in float64, so it stays accurate
// over millions of rows without blocking.
#include "cpu/kernels/dispatch.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

constexpr int kColumns = kLanes<double>;
constexpr double kSmallest = 0x1p-1022;    // Of the normal numbers.
constexpr int64_t kAheadBytes = 16 << 10;  // Beyond the current tile.

template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// The totals of `kCount` columns. One alone is a plain number, which compilers handle better.
template <class T, int kCount>
using Totals = std::conditional_t<kCount == 1, Total<T>, VecN<Total<T>, kCount>>;

template <int kCount, class T>
SERRATE_INLINE Totals<T, kCount> read(const T* from) {
  if constexpr (kCount == 1) {
    return *from;
  } else {
    return __builtin_convertvector(load<T, kCount>(from), Totals<T, kCount>);
  }
}

template <int kCount, class T>
SERRATE_INLINE void write(T* to, Totals<T, kCount> totals) {
  if constexpr (kCount == 1) {
    *to = static_cast<T>(totals);
  } else {
    store(to, __builtin_convertvector(totals, VecN<T, kCount>));
  }
}

template <Op kOp, class V>
SERRATE_INLINE V combined(V total, V value) {
  if constexpr (kOp == Op::add) return total + value;
  if constexpr (kOp == Op::multiply) return total * value;
  // NOLINTNEXTLINE(misc-redundant-expression)
  return ((total != total) | (total > value)) ? total : value;
}

// Uses FMA where there is one, which halves the latency of the dependency chain.
template <class V>
SERRATE_INLINE V decayed(V total, V decay, V value) {
  if constexpr (Vector<V>) {
    return mul_add(decay, total, value);
  } else {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_fma(decay, total, value);
#else
    return decay * total + value;
#endif
  }
}

template <class T, Op kOp, bool kDecays>
struct Scan {
  T* to;
  const T* from;
  ValueRef decay;
  int64_t stride;  // From a row to the next one that is scanned.
  int64_t ahead;   // From an element to one that a later tile is likely to want.

  // `at` is the first element to scan, of at least one row.
  template <int kCount>
  [[gnu::always_inline]] void columns(int64_t at, int64_t rows, Total<T>* state,
                                      bool started) const {
    Totals<T, kCount> total = started ? read<kCount>(state) : read<kCount>(from + at);
    if (!started) {
      write<kCount>(to + at, total);
      at += stride;
      --rows;
    }
    for (; rows > 0; --rows, at += stride) {
      // Free, since the loop is bound by the accumulator's latency.
      __builtin_prefetch(from + at + ahead, 0, kIntoL2);
      const auto value = read<kCount>(from + at);
      if constexpr (kDecays) {
        total = decayed(total, read<kCount>(as<T>(decay.data) + (at & decay.mask)), value);
      } else {
        total = combined<kOp>(total, value);
      }
      write<kCount>(to + at, total);
    }
    write<kCount>(state, total);
  }

  void segments(SegmentRun run, int64_t width, ScanState state) const {
    auto* totals = as<Total<T>>(state.totals);
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (rows == 0) continue;
      const int64_t first = (run.offsets[i] - run.offsets[0] + (stride < 0 ? rows - 1 : 0)) * width;
      int64_t column = 0;
      for (; column + kColumns <= width; column += kColumns) {
        columns<kColumns>(first + column, rows, totals + column, state.started);
      }
      for (; column < width; ++column) {
        columns<1>(first + column, rows, totals + column, state.started);
      }
    }
  }
};

template <class T, Op kOp>
void segments(std::byte* to, const std::byte* from, const ValueRef* decay, SegmentRun run,
              int64_t width, bool reverse, ScanState state) {
  const int64_t stride = reverse ? -width : width;
  const int64_t ahead =
      (reverse && state.started ? -kAheadBytes : kAheadBytes) / int64_t{sizeof(T)};
  if constexpr (std::is_floating_point_v<T> && kOp == Op::add) {
    if (decay != nullptr) {
      return Scan<T, kOp, true>{as<T>(to), as<T>(from), *decay, stride, ahead}.segments(run, width,
                                                                                        state);
    }
  }
  Scan<T, kOp, false>{as<T>(to), as<T>(from), {}, stride, ahead}.segments(run, width, state);
}

// Subnormal products are flushed to 0, since they are slow and could stay subnormal for many rows.
template <class T>
void multiply(std::byte* products, ValueRef decay, int64_t rows, int64_t width) {
  constexpr int64_t kRowsPerLook = 64;
  for (int64_t first = 0; first < rows; first += kRowsPerLook) {
    for (int64_t column = 0; column < width; ++column) {
      double product = as<double>(products)[column];
      for (int64_t row = first; row < smaller(first + kRowsPerLook, rows); ++row) {
        product *= as<T>(decay.data)[(row * width + column) & decay.mask];
      }
      as<double>(products)[column] = __builtin_fabs(product) < kSmallest ? 0 : product;
    }
  }
}

// Whether `joined` matches a sequential scan of a chunk from the carry `before`, given the chunk's
// `own` total and the product of its decays.
template <Op kOp>
bool matches_loop(double before, double own, double product, double joined) {
  constexpr double kMostGrowth = 0x1p20;  // More could magnify rounding until it overflows.
  if (kOp == Op::maximum || __builtin_isnan(before)) return true;
  const bool overflows = !__builtin_isfinite(own) || !(__builtin_fabs(product) <= kMostGrowth) ||
                         __builtin_isnan(joined) ||
                         (__builtin_isinf(joined) && !__builtin_isinf(before));
  const bool underflows = __builtin_fabs(kOp == Op::multiply ? own : product) < kSmallest &&
                          __builtin_fabs(before) * (kSmallest * 0x1p53) > __builtin_fabs(joined);
  return !overflows && !underflows;
}

template <class T, Op kOp>
bool join(std::byte* totals, const std::byte* earlier, const std::byte* products, int64_t width) {
  for (int64_t column = 0; column < width; ++column) {
    const Total<T> before = as<Total<T>>(earlier)[column];
    Total<T>& total = as<Total<T>>(totals)[column];
    if constexpr (std::is_floating_point_v<T>) {
      const double product = products != nullptr ? as<double>(products)[column] : 1;
      const double joined = combined<kOp>(before * product, total);
      if (!matches_loop<kOp>(before, total, product, joined)) return false;
      total = joined;
    } else {
      total = combined<kOp>(before, total);
    }
  }
  return true;
}

template <class T, Op kOp>
void install(Kernels& kernels, DType dtype) {
  ScanKernels& entry = kernels.scan[static_cast<int>(kOp)][static_cast<int>(dtype)];
  entry = {segments<T, kOp>, nullptr, join<T, kOp>};
  if constexpr (std::is_floating_point_v<T>) entry.multiply = multiply<T>;
}

template <Op kOp>
void install_scan(Kernels& kernels) {
  install<float, kOp>(kernels, DType::float32);
  install<double, kOp>(kernels, DType::float64);
  install<uint64_t, kOp>(kernels, DType::uint64);
  // Signed sums and products wrap to the same bits.
  install<std::conditional_t<kOp == Op::maximum, int64_t, uint64_t>, kOp>(kernels, DType::int64);
}

}  // namespace

void install_scans(Kernels& kernels) {
  install_scan<Op::add>(kernels);
  install_scan<Op::multiply>(kernels);
  install_scan<Op::maximum>(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
