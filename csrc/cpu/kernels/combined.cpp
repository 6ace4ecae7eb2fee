// The combined loops (interpreter/combine.hpp). They use no FMA between ops, and add in the order
// of reduce.cpp, so the bits equal those of the separate calls.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/ops.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <Op kFirst, Op kSecond, class T>
struct Combined {
  using V = Vec<T>;
  static constexpr int64_t kVectorLanes = kLanes<T>;
  static constexpr int64_t kLineLanes = kLineBytes / sizeof(T);
  static constexpr bool kHasOperand = kFirst != Op::positive;

  SERRATE_INLINE static V evaluate(V x, V operand) {
#define SERRATE_OP(name, arity, ...) \
  if constexpr (kFirst == Op::name && (arity) == 2) x = simd::name(x, operand);
#include "serrate/elementwise.def"
#define SERRATE_OP(name, arity, ...) \
  if constexpr (kSecond == Op::name) x = simd::name(x);
#include "serrate/elementwise.def"
    return x;
  }

  // A cheap loop would wait for memory if it prefetched all that it reads, so it goes at half that
  // pace, and leaves the rest to another.
  static constexpr int kPaceShift = info(kSecond).rule == Rule::real ? 0 : 1;

  // Integers, since the addresses may be past the end of the rows.
  struct Prefetcher {
    explicit Prefetcher(const CombinedRows& given) {
      const auto rows = reinterpret_cast<uintptr_t>(given.rows);
      base = rows + given.lead - (rows >> kPaceShift);
    }

    SERRATE_INLINE void reads_line(const T* at) const {
      const uintptr_t address = base + (reinterpret_cast<uintptr_t>(at) >> kPaceShift);
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kIntoL2);
      if (is_near_too) prefetch(at, kPrefetchBytes);
    }

    uintptr_t base;
    bool is_near_too = kPaceShift > 0 && !is_amd();
  };

  // Rows of whole cache lines that share an operand, and add to one row of sums.
  template <bool kOnlySums>
  static void along_rows(const CombinedRows& given, int64_t first, int64_t rows, int64_t width,
                         const T* operand, T* sums) {
    const T* from = as<T>(given.rows) + first;
    const bool stores = !kOnlySums && given.results != nullptr;
    T* to = stores ? as<T>(given.results) + first : nullptr;
    const Prefetcher ahead(given);
    const bool streams = given.streams;
    for (int64_t row = 0; row < rows * width; row += width) {
      for (int64_t line = 0; line < width; line += kLineLanes) {
        ahead.reads_line(from + row + line);
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < kLineLanes; lane += kVectorLanes) {
          const int64_t at = line + lane;
          const V result = evaluate(load(from + row + at), kHasOperand ? load(operand + at) : V{});
          if (kOnlySums || sums != nullptr) store(sums + at, load(sums + at) + result);
          if (!stores) continue;
          streams ? stream_vector(reinterpret_cast<std::byte*>(to + row + at),
                                  bit_cast<Vec<uint64_t>>(result))
                  : store(to + row + at, result);
        }
      }
    }
  }

  SERRATE_INLINE static void of_rows(const CombinedRows& given, int64_t first, int64_t rows,
                                     int64_t width, const T* operand, T* sums) {
    const auto loop = given.results == nullptr ? along_rows<true> : along_rows<false>;
    loop(given, first, rows, width, operand, sums);
  }

  static void of_wide_rows(const CombinedRows& given, SegmentRun run) {
    const int64_t width = given.width;
    for (int64_t i = 0; i < run.count; ++i) {
      T* sums = given.sums != nullptr ? as<T>(given.sums) + i * width : nullptr;
      if (sums != nullptr && !given.is_long) __builtin_memset(sums, 0, width * sizeof(T));
      of_rows(given, (run.offsets[i] - run.offsets[0]) * width, run.offsets[i + 1] - run.offsets[i],
              width, kHasOperand ? as<T>(given.operand) + i * width : nullptr, sums);
    }
  }

  // The results for up to a vector of rows at width 1, and zero in the other lanes.
  SERRATE_INLINE static V of_few(const T* from, T* to, int64_t count, V operand, const T* end) {
    const bool may_overread = kVectorBytes < 64 && end - from >= kVectorLanes;
    const V rows = may_overread ? load(from) : load_partial(from, count);
    const V result = evaluate(rows, operand);
    // The other lanes keep the next rows, in case the results replace them.
    if (to != nullptr && may_overread) store(to, select(first_lanes<T>(count), result, rows));
    if (to != nullptr && !may_overread) store_partial(to, result, count);
    return select(first_lanes<T>(count), result, V{});
  }

  // A long column is rows as wide as its accumulators.
  static void of_long_column(const CombinedRows& given, int64_t length) {
    const V operand = splat(kHasOperand ? element_at(as<T>(given.operand)) : T{});
    alignas(kVectorBytes) T operands[kMinAccumulators];
    for (int64_t at = 0; at < kMinAccumulators; at += kVectorLanes) store(operands + at, operand);
    T* sums = as<T>(given.sums);
    of_rows(given, 0, length / kMinAccumulators, kMinAccumulators, operands, sums);
    const T* from = as<T>(given.rows);
    for (int64_t at = length & -kMinAccumulators; at < length; at += kVectorLanes) {
      T* to = given.results != nullptr ? as<T>(given.results) + at : nullptr;
      const V result =
          of_few(from + at, to, smaller(length - at, kVectorLanes), operand, from + length);
      if (sums == nullptr) continue;
      T* totals = sums + at % kMinAccumulators;
      store(totals, load(totals) + result);
    }
  }

  // A whole segment at width 1. Returns its sum, still spread over the lanes.
  template <bool kStores>
  SERRATE_INLINE static V of_column(const T* from, T* to, int64_t length, V operand, const T* end,
                                    Prefetcher ahead) {
    ahead.reads_line(from);
    if (!kStores && length <= 2 * kVectorLanes && end - from >= 2 * kVectorLanes) [[likely]] {
      const V first = evaluate(load(from), operand);
      const V second = evaluate(load(from + kVectorLanes), operand);
      return select(first_lanes<T>(length), first, V{}) +
             select(first_lanes<T>(length - kVectorLanes), second, V{});
    }
    int64_t at = 0;
    const auto next = [&](bool prefetches) __attribute__((always_inline)) {
      if (prefetches) ahead.reads_line(from + at);
      const V result = evaluate(load(from + at), operand);
      if constexpr (kStores) store(to + at, result);
      at += kVectorLanes;
      return result;
    };
    V total = {};
    if (length >= 8 * kVectorLanes) {
      V second = {};
      V third = {};
      V fourth = {};
      while (at + 4 * kVectorLanes <= length) {
        total += next(true);
        second += next(kVectorBytes >= kLineBytes);
        third += next(2 * kVectorBytes >= kLineBytes);
        fourth += next(kVectorBytes >= kLineBytes);
      }
      total = (total + second) + (third + fourth);
    }
    while (at + kVectorLanes <= length) total += next(true);
    return total + of_few(from + at, kStores ? to + at : nullptr, length - at, operand, end);
  }

  template <bool kStores>
  static void of_columns(const CombinedRows& given, SegmentRun run) {
    const T* from = as<T>(given.rows);
    const T* end = from + (run.offsets[run.count] - run.offsets[0]);
    const T* operands = as<T>(given.operand);
    T* to = as<T>(given.results);
    const Prefetcher ahead(given);
    V vectors[kVectorLanes];
#pragma GCC unroll 16
    for (V& each : vectors) each = V{};
    for (int64_t first = 0; first < run.count; first += kVectorLanes) {
      const int64_t count = smaller(run.count - first, kVectorLanes);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t length = run.offsets[first + i + 1] - run.offsets[first + i];
        const V operand = splat(kHasOperand ? element_at(operands + first + i) : T{});
        vectors[i] = of_column<kStores>(from, to, length, operand, end, ahead);
        from += length;
        if constexpr (kStores) to += length;
      }
      if (given.sums == nullptr) continue;
      store_up_to(as<T>(given.sums) + first, V{} + lane_sums<kVectorLanes>(vectors), count);
    }
  }

  // Gives lane i the sum of all lanes of vectors[i].
  template <int kCount>
  SERRATE_INLINE static V lane_sums(const V* vectors) {
    if constexpr (kCount == 1) {
      return vectors[0];
    } else {
      const V left = lane_sums<kCount / 2>(vectors);
      const V right = lane_sums<kCount / 2>(vectors + kCount / 2);
      return evens(left, right) + odds(left, right);
    }
  }

  static void run(const CombinedRows& given, SegmentRun run) {
    if (given.width > 1) return of_wide_rows(given, run);
    if (given.is_long) return of_long_column(given, run.offsets[1] - run.offsets[0]);
    given.results != nullptr ? of_columns<true>(given, run) : of_columns<false>(given, run);
  }
};

struct CombinedLoop {
  Op first;
  Op second;
  CombinedKernel of_float32;
  CombinedKernel of_float64;
};

template <Op kFirst, Op kSecond = Op::positive>
consteval CombinedLoop loop() {
  return {kFirst, kSecond, Combined<kFirst, kSecond, float>::run,
          Combined<kFirst, kSecond, double>::run};
}

// A new pair needs only a row here.
constexpr CombinedLoop kCombinedLoops[] = {
    loop<Op::subtract>(),
    loop<Op::subtract, Op::square>(),
    loop<Op::subtract, Op::exp>(),
    loop<Op::multiply>(),
    loop<Op::divide>(),
    loop<Op::positive, Op::square>(),
    loop<Op::positive>(),
};

CombinedKernel find_combined(Op first, Op second, DType type) {
  for (const CombinedLoop& each : kCombinedLoops) {
    if (each.first != first || each.second != second) continue;
    if (type == DType::float32) return each.of_float32;
    if (type == DType::float64) return each.of_float64;
  }
  return nullptr;
}

}  // namespace

void install_combined_loops(Kernels& kernels) { kernels.combined = find_combined; }

}  // namespace serrate::detail::cpu::SERRATE_ISA
