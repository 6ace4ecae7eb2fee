// The place of the first largest or smallest row, in one pass. The first NaN beats every number.
//
// Each lane of a vector keeps its best value so far, and where that was. In wider rows a lane is a
// column, and that is all. At width 1 a lane remembers only the block of rows that its best came
// from, and the earliest winning block is searched again.
#include "cpu/kernels/table.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

template <Op kOp, class T>
struct Locator {
  using V = Vec<T>;
  using Places = Mask<V>;
  using Place = Lane<Places>;
  static constexpr int64_t kStep = kLanes<T>;
  static constexpr int64_t kBlockVectors = 8;
  static constexpr T kWorst = value_of<T>(identity_of(kOp));

  SERRATE_INLINE static V better(V a, V b) {
    return kOp == Op::maximum ? simd::maximum(a, b) : simd::minimum(a, b);
  }

  // For lanes and for single values.
  SERRATE_INLINE static auto beats(auto a, auto b) {
    return (kOp == Op::maximum ? a > b : a < b) | ((a != a) & (b == b));
  }

  SERRATE_INLINE static Places reaches(V a, V best) { return (a == best) | (a != a); }

  // Gives every lane the combination of all.
  template <Vector W>
  SERRATE_INLINE static W across(W v, auto combine) {
#pragma GCC unroll 4
    for (int64_t left = kStep; left > 1; left /= 2) v = combine(evens(v, v), odds(v, v));
    return v;
  }

  SERRATE_INLINE static V up_to(const T* from, int64_t count) {
    return load_partial(from, smaller(count, kStep), kWorst);
  }

  // `length` is from 1 to two vectors' worth.
  SERRATE_INLINE static int64_t in_two_vectors(const T* from, int64_t length) {
    const int64_t head = smaller(length, kStep);
    const V a = up_to(from, head);
    const V b = up_to(from + head, length - head);
    const V best = across(better(a, b), better);
    return __builtin_ctz(lane_bits(reaches(a, best)) | lane_bits(reaches(b, best)) << kStep);
  }

  // `length` is at least 1.
  SERRATE_INLINE static int64_t in_column(const T* from, int64_t length) {
    if (length <= 2 * kStep) return in_two_vectors(from, length);
    V bests = splat(kWorst);
    Places blocks = {};
    const auto offer = [&](V top, int64_t block) {
      const Places wins = beats(top, bests);
      bests = select(wins, top, bests);
      blocks = select(wins, splat(static_cast<Place>(block)), blocks);
    };
    int64_t block = 0;
    for (; block + kBlockVectors * kStep <= length; block += kBlockVectors * kStep) {
      V tops[2] = {load(from + block), load(from + block + kStep)};
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlockVectors; ++i) {
        if (i * kVectorBytes % kLineBytes == 0) prefetch_beyond(from + block + i * kStep);
        if (i >= 2) tops[i % 2] = better(tops[i % 2], load(from + block + i * kStep));
      }
      offer(better(tops[0], tops[1]), block);
    }
    V top = splat(kWorst);
    for (int64_t at = block; at < length; at += kStep)
      top = better(top, up_to(from + at, length - at));
    offer(top, block);

    const V best = across(bests, better);
    const Places winners = select(reaches(bests, best), blocks, splat(static_cast<Place>(length)));
    for (int64_t at = across(winners, simd::minimum<Places>)[0];; at += kStep) {
      const uint32_t found = lane_bits(reaches(up_to(from + at, length - at), best));
      if (found != 0) return at + __builtin_ctz(found);
    }
  }

  // Takes `rows` rows, of which the first has the place `first`, for `lanes` columns.
  SERRATE_INLINE static void in_columns(V& bests, Places& places, const T* from, int64_t rows,
                                        int64_t stride, int64_t first, int64_t lanes) {
    Places place = splat(static_cast<Place>(first));
    for (int64_t row = 0; row < rows; ++row, place += 1) {
      prefetch(from + row * stride, kPrefetchBytes);  // No hardware follows this order.
      const V next = lanes == kStep ? load(from + row * stride) : up_to(from + row * stride, lanes);
      const Places wins = beats(next, bests);
      bests = select(wins, next, bests);
      places = select(wins, place, places);
    }
  }

  // Leaders have whole vectors of values, and then as many places.
  static int64_t padded(int64_t width) { return (width + kStep - 1) & -kStep; }

  static void advance(std::byte* leaders, const std::byte* rows_from, int64_t rows, int64_t width,
                      int64_t stride, int64_t first) {
    const T* from = as<T>(rows_from);
    T* all_bests = as<T>(leaders);
    auto* all_places = reinterpret_cast<Place*>(all_bests + padded(width));
    if (width == 1) {
      const int64_t place = in_column(from, rows);
      const T best = element_at(from + place);
      if (first > 0 && !beats(best, *all_bests)) return;
      *all_bests = best;
      *all_places = static_cast<Place>(first + place);
      return;
    }
    const int64_t at_once = width <= kStep ? rows : kRowsAtOnce;
    for (int64_t row = 0; row < rows; row += at_once) {
      const bool starts = first + row == 0;
      for (int64_t column = 0; column < width; column += kStep) {
        V bests = starts ? splat(kWorst) : load(all_bests + column);
        Places places = starts ? Places{} : load(all_places + column);
        in_columns(bests, places, from + row * stride + column, smaller(rows - row, at_once),
                   stride, first + row, smaller(width - column, kStep));
        store(all_bests + column, bests);
        store(all_places + column, places);
      }
    }
  }

  static void merge(std::byte* to, std::byte* leaders, int64_t chunks, int64_t chunk_rows,
                    int64_t width, int64_t pitch) {
    T* winners = as<T>(leaders);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const T* bests = as<T>(leaders + chunk * pitch);
      const auto* places = reinterpret_cast<const Place*>(bests + padded(width));
      for (int64_t column = 0; column < width; ++column) {
        if (chunk > 0 && !beats(bests[column], winners[column])) continue;
        winners[column] = bests[column];
        as<int64_t>(to)[column] = chunk * chunk_rows + places[column];
      }
    }
  }

  static void segments(std::byte* to, const std::byte* from, Run run, int64_t width,
                       std::byte* leaders) {
    for (int64_t i = 0; i < run.count; ++i) {
      const std::byte* first = from + (run.offsets[i] - run.offsets[0]) * width * sizeof(T);
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (width == 1) {
        as<int64_t>(to)[i] = rows == 0 ? -1 : in_column(as<T>(first), rows);
        continue;
      }
      advance(leaders, first, rows, width, width, 0);
      const auto* places = reinterpret_cast<const Place*>(as<T>(leaders) + padded(width));
      for (int64_t column = 0; column < width; ++column) {
        as<int64_t>(to)[i * width + column] = rows == 0 ? -1 : places[column];
      }
    }
  }
};

template <Reducer kReducer, Op kOp>
void install_locator(Kernels& kernels) {
  for_compute_types([&kernels]<class T>(T /*type*/) {
    using Loops = Locator<kOp, T>;
    kernels.stateful[static_cast<int>(kReducer)][kIndexOf<T>] = {Loops::segments, Loops::advance,
                                                                 Loops::merge};
  });
}

}  // namespace

void install_locators(Kernels& kernels) {
  install_locator<Reducer::argmax, Op::maximum>(kernels);
  install_locator<Reducer::argmin, Op::minimum>(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
