// argmax and argmin: the index of the first extreme row, in one pass. The first NaN beats every
// number.
//
// Each lane tracks its best value so far and the index of it. At widths above 1 a lane is a column,
// so that is the result. At width 1 a lane records only which block of rows held its best value,
// and the earliest winning block is searched again.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <Op kOp, class T>
struct ArgReduction {
  using V = Vec<T>;
  using Indices = Mask<V>;
  using Index = Lane<Indices>;
  static constexpr int64_t kVectorLanes = kLanes<T>;
  static constexpr int64_t kBlockVectors = 8;
  static constexpr T kWorst = value_of<T>(identity_of(kOp));

  SERRATE_INLINE static V better(V a, V b) {
    return kOp == Op::maximum ? simd::maximum(a, b) : simd::minimum(a, b);
  }

  // For lanes and for single values.
  SERRATE_INLINE static auto beats(auto a, auto b) {
    return (kOp == Op::maximum ? a > b : a < b) | ((a != a) & (b == b));
  }

  SERRATE_INLINE static Indices reaches(V a, V best) { return (a == best) | (a != a); }

  // A horizontal reduction, whose result is in every lane.
  template <Vector W>
  SERRATE_INLINE static W across(W v, auto combine) {
#pragma GCC unroll 4
    for (int64_t left = kVectorLanes; left > 1; left /= 2) v = combine(evens(v, v), odds(v, v));
    return v;
  }

  SERRATE_INLINE static V up_to(const T* from, int64_t count) {
    return load_partial(from, smaller(count, kVectorLanes), kWorst);
  }

  // `length` is from 1 to two vectors' worth.
  SERRATE_INLINE static int64_t in_two_vectors(const T* from, int64_t length) {
    const int64_t head = smaller(length, kVectorLanes);
    const V a = up_to(from, head);
    const V b = up_to(from + head, length - head);
    const V best = across(better(a, b), better);
    return __builtin_ctz(lane_bits(reaches(a, best)) | lane_bits(reaches(b, best)) << kVectorLanes);
  }

  // `length` is at least 1.
  SERRATE_INLINE static int64_t in_column(const T* from, int64_t length) {
    if (length <= 2 * kVectorLanes) return in_two_vectors(from, length);
    V bests = splat(kWorst);
    Indices blocks = {};
    const auto offer = [&](V top, int64_t block) {
      const Indices wins = beats(top, bests);
      bests = select(wins, top, bests);
      blocks = select(wins, splat(static_cast<Index>(block)), blocks);
    };
    int64_t block = 0;
    for (; block + kBlockVectors * kVectorLanes <= length; block += kBlockVectors * kVectorLanes) {
      V tops[2] = {load(from + block), load(from + block + kVectorLanes)};
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlockVectors; ++i) {
        if (i * kVectorBytes % kLineBytes == 0) prefetch_beyond(from + block + i * kVectorLanes);
        if (i >= 2) tops[i % 2] = better(tops[i % 2], load(from + block + i * kVectorLanes));
      }
      offer(better(tops[0], tops[1]), block);
    }
    V top = splat(kWorst);
    for (int64_t at = block; at < length; at += kVectorLanes)
      top = better(top, up_to(from + at, length - at));
    offer(top, block);

    const V best = across(bests, better);
    const Indices winners = select(reaches(bests, best), blocks, splat(static_cast<Index>(length)));
    for (int64_t at = across(winners, simd::minimum<Indices>)[0];; at += kVectorLanes) {
      const uint32_t found = lane_bits(reaches(up_to(from + at, length - at), best));
      if (found != 0) return at + __builtin_ctz(found);
    }
  }

  // Updates `lanes` columns with `rows` rows, of which the first has the index `first`.
  SERRATE_INLINE static void in_columns(V& bests, Indices& indices, const T* from, int64_t rows,
                                        int64_t stride, int64_t first, int64_t lanes) {
    Indices index = splat(static_cast<Index>(first));
    for (int64_t row = 0; row < rows; ++row, index += 1) {
      prefetch(from + row * stride, kPrefetchBytes);  // Too strided for the hardware.
      const V next =
          lanes == kVectorLanes ? load(from + row * stride) : up_to(from + row * stride, lanes);
      const Indices wins = beats(next, bests);
      bests = select(wins, next, bests);
      indices = select(wins, index, indices);
    }
  }

  // The state is the best values, padded to whole vectors, and then as many indices.
  static int64_t padded(int64_t width) { return (width + kVectorLanes - 1) & -kVectorLanes; }

  static void advance(std::byte* state, const std::byte* rows_from, int64_t rows, int64_t width,
                      int64_t stride, int64_t first) {
    const T* from = as<T>(rows_from);
    T* all_bests = as<T>(state);
    auto* all_indices = reinterpret_cast<Index*>(all_bests + padded(width));
    if (width == 1) {
      const int64_t index = in_column(from, rows);
      const T best = element_at(from + index);
      if (first > 0 && !beats(best, *all_bests)) return;
      *all_bests = best;
      *all_indices = static_cast<Index>(first + index);
      return;
    }
    const int64_t at_once = width <= kVectorLanes ? rows : kRowsAtOnce;
    for (int64_t row = 0; row < rows; row += at_once) {
      const bool starts = first + row == 0;
      for (int64_t column = 0; column < width; column += kVectorLanes) {
        V bests = starts ? splat(kWorst) : load(all_bests + column);
        Indices indices = starts ? Indices{} : load(all_indices + column);
        in_columns(bests, indices, from + row * stride + column, smaller(rows - row, at_once),
                   stride, first + row, smaller(width - column, kVectorLanes));
        store(all_bests + column, bests);
        store(all_indices + column, indices);
      }
    }
  }

  static void merge(std::byte* to, std::byte* state, int64_t chunks, int64_t chunk_rows,
                    int64_t width, int64_t pitch) {
    T* winners = as<T>(state);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const T* bests = as<T>(state + chunk * pitch);
      const auto* indices = reinterpret_cast<const Index*>(bests + padded(width));
      for (int64_t column = 0; column < width; ++column) {
        if (chunk > 0 && !beats(bests[column], winners[column])) continue;
        winners[column] = bests[column];
        as<int64_t>(to)[column] = chunk * chunk_rows + indices[column];
      }
    }
  }

  static void segments(std::byte* to, const std::byte* from, SegmentRun run, int64_t width,
                       std::byte* state) {
    for (int64_t i = 0; i < run.count; ++i) {
      const std::byte* first = from + (run.offsets[i] - run.offsets[0]) * width * sizeof(T);
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (width == 1) {
        as<int64_t>(to)[i] = rows == 0 ? -1 : in_column(as<T>(first), rows);
        continue;
      }
      advance(state, first, rows, width, width, 0);
      const auto* indices = reinterpret_cast<const Index*>(as<T>(state) + padded(width));
      for (int64_t column = 0; column < width; ++column) {
        as<int64_t>(to)[i * width + column] = rows == 0 ? -1 : indices[column];
      }
    }
  }
};

template <Reducer kReducer, Op kOp>
void install_arg_reduction(Kernels& kernels) {
  for_compute_types([&kernels]<class T>(T /*type*/) {
    using Loops = ArgReduction<kOp, T>;
    kernels.stateful[static_cast<int>(kReducer)][kIndexOf<T>] = {Loops::segments, Loops::advance,
                                                                 Loops::merge};
  });
}

}  // namespace

void install_arg_reductions(Kernels& kernels) {
  install_arg_reduction<Reducer::argmax, Op::maximum>(kernels);
  install_arg_reduction<Reducer::argmin, Op::minimum>(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
