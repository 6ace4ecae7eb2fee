// The softmax of a tile of attention scores, and its gradient. Each lane is a query.
#pragma once

#include "cpu/kernels/attention_packing.hpp"
#include "cpu/kernels/attention_product.hpp"
#include "cpu/simd/logarithm.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

template <class T>
inline constexpr T kInf = simd::kInfinity<Vec<T>>;

// How many rows go through exp together. One alone would leave the FMA units waiting.
inline constexpr int kExpRows = 4;

// exp(x) in place, for x up to about 0. Weights too small to matter beside the largest, which is 1,
// become 0: their products could be subnormal, and those are slow on x86.
template <FloatVector V, int kCount>
SERRATE_INLINE void exp_weights(V (&x)[kCount]) {
  using namespace simd;
  constexpr auto& kTerms = Coefficients<Lane<V>>::kExp;
  constexpr int kLast = sizeof kTerms / sizeof kTerms[0] - 1;
  // The power of two is too small by this factor, so that it reaches 0 that much sooner.
  constexpr Lane<V> kBoost = kAllIntegers<V>;
  constexpr int kBias = kExponentBias<V> - kFractionBits<V>;
  const V rounder = splat(kRounder<V> + kBias);
  V powers[kCount];
  V sums[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    x[i] = at_least(x[i], constant<V>(-kBias * kLn2));
    const V biased = mul_add(x[i], constant<V>(kLog2E), rounder);
    // One part of log(2) is enough: it errs less than x does.
    x[i] = mul_add(biased - rounder, constant<V>(-kLn2), x[i]);
    powers[i] = bit_cast<V>(to_bits(biased) << kFractionBits<V>);
    sums[i] = splat(kTerms[kLast] * kBoost);
  }
#pragma GCC unroll 16
  for (int term = kLast - 1; term >= -1; --term) {
    const V coefficient = splat(term >= 0 ? kTerms[term] * kBoost : kBoost);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) sums[i] = mul_add(sums[i], x[i], coefficient);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) x[i] = sums[i] * powers[i];
}

// Calls visit(offset, exp(score - shift)) for one vector of each row, in order.
template <class T>
SERRATE_INLINE void for_weights(ScoreTile tile, int64_t column, Vec<T> shift, auto visit) {
  const T* scores = as<T>(tile.data);
  const int64_t stride = tile.columns;
  int64_t at = column;
  int64_t left = tile.rows;
  for (; left >= kExpRows; left -= kExpRows) {
    Vec<T> x[kExpRows];
#pragma GCC unroll 4
    for (int i = 0; i < kExpRows; ++i) x[i] = load(scores + at + i * stride) - shift;
    exp_weights(x);
#pragma GCC unroll 4
    for (int i = 0; i < kExpRows; ++i, at += stride) visit(at, x[i]);
  }
  for (; left > 0; --left, at += stride) {
    Vec<T> x[] = {load(scores + at) - shift};
    exp_weights(x);
    visit(at, x[0]);
  }
}

template <class T>
void mask_scores(ScoreTile tile, Band band) {
  const Vec<T> hidden = splat(-kInf<T>);
  T* row = as<T>(tile.data);
  for (int64_t left = tile.rows; left > 0; --left, row += tile.columns) {
    for (int64_t at = 0; at < smaller(band.begin, tile.columns); at += kLanes<T>) {
      const auto before = first_lanes<T>(smaller(band.begin - at, kLanes<T>));
      store(row + at, select(before, hidden, load(row + at)));
    }
    for (int64_t at = larger(band.end, 0) & -kLanes<T>; at < tile.columns; at += kLanes<T>) {
      store(row + at, select(first_lanes<T>(larger(band.end - at, 0)), load(row + at), hidden));
    }
    band.begin += band.step;
    band.end += band.step;
  }
}

// It passes over NaN, which reaches the sum instead.
template <class T>
SERRATE_INLINE Vec<T> column_maxima(ScoreTile tile, int64_t column, Vec<T> so_far) {
  const T* scores = as<T>(tile.data) + column;
  const int64_t stride = tile.columns;
  Vec<T> maxima[] = {so_far, so_far, so_far, so_far};
  int64_t row = 0;
  for (; row + 4 <= tile.rows; row += 4) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      maxima[i] = simd::at_least(maxima[i], load(scores + (row + i) * stride));
    }
  }
  for (; row < tile.rows; ++row) maxima[0] = simd::at_least(maxima[0], load(scores + row * stride));
  return simd::at_least(simd::at_least(maxima[0], maxima[1]), simd::at_least(maxima[2], maxima[3]));
}

// What to subtract from scores. Where all are -inf, their maximum would give NaN.
template <class T>
SERRATE_INLINE Vec<T> shift_for(Vec<T> maximum) {
  return select(maximum == -kInf<T>, Vec<T>{}, maximum);
}

template <class T>
void advance_softmax(ScoreTile tile, const std::byte* dropout, const SoftmaxState& state) {
  T* scores = as<T>(tile.data);
  for (int64_t column = 0; column < tile.columns; column += kLanes<T>) {
    T* maxima = as<T>(state.maxima) + column;
    T* sums = as<T>(state.sums) + column;
    const Vec<T> earlier = state.started ? load(maxima) : splat(-kInf<T>);
    const Vec<T> maximum = column_maxima<T>(tile, column, earlier);
    const Vec<T> shift = shift_for<T>(maximum);
    Vec<T> sum{};
    for_weights<T>(tile, column, shift, [&](int64_t at, Vec<T> weights) {
      sum += weights;
      store(scores + at, weights);
    });
    if (state.started) {
      Vec<T> decay[] = {earlier - shift};
      exp_weights(decay);
      sum = mul_add(load(sums), decay[0], sum);
      const int64_t width = state.results.stride;
      // Once many keys have gone by, few maxima change.
      for (uint32_t lanes = lane_bits((decay[0] != 1) &
                                      first_lanes<T>(smaller(kLanes<T>, state.queries - column)));
           lanes != 0; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        T* result = as<T>(state.results.data) + (column + lane) * width;
        const T factor = decay[0][lane];
#pragma GCC unroll 4
        for (int64_t at = 0; at < width; at += kLanes<T>) {
          store(result + at, load(result + at) * factor);
        }
      }
    }
    store(maxima, maximum);
    store(sums, sum);
  }
  if (dropout == nullptr) return;
  for (int64_t at = 0; at < tile.rows * tile.columns; at += kLanes<T>) {
    store(scores + at, load(scores + at) * load(as<T>(dropout) + at));
  }
}

template <class T>
void merge_softmax(const SoftmaxState& state, const SoftmaxState& later) {
  const int64_t width = state.results.stride;
  for (int64_t column = 0; column < state.queries; column += kLanes<T>) {
    T* maxima = as<T>(state.maxima) + column;
    T* sums = as<T>(state.sums) + column;
    const Vec<T> later_maximum = load(as<T>(later.maxima) + column);
    const Vec<T> maximum = simd::at_least(load(maxima), later_maximum);
    Vec<T> decays[] = {load(maxima) - shift_for<T>(maximum), later_maximum - shift_for<T>(maximum)};
    exp_weights(decays);
    store(maxima, maximum);
    store(sums, load(sums) * decays[0] + load(as<T>(later.sums) + column) * decays[1]);
    for (int64_t lane = 0; lane < smaller(kLanes<T>, state.queries - column); ++lane) {
      T* result = as<T>(state.results.data) + (column + lane) * width;
      const T* other = as<T>(later.results.data) + (column + lane) * width;
      for (int64_t at = 0; at < width; at += kLanes<T>) {
        store(result + at,
              load(result + at) * decays[0][lane] + load(other + at) * decays[1][lane]);
      }
    }
  }
}

template <class T>
void finish_softmax(const HeadRows& logsumexp, const SoftmaxState& state) {
  HeadCursor<T> cursor(logsumexp);
  for (int64_t column = 0; column < state.queries; column += kLanes<T>) {
    T* sums = as<T>(state.sums) + column;
    const Vec<T> sum = state.started ? load(sums) : Vec<T>{};
    const Vec<T> maximum = state.started ? load(as<T>(state.maxima) + column) : Vec<T>{};
    const Vec<T> logs = maximum + simd::log(sum);
    for (int64_t lane = 0; lane < smaller(kLanes<T>, state.queries - column); ++lane) {
      *cursor.next() = logs[lane];
    }
    store(sums, select(sum == 0, Vec<T>{}, 1 / sum));
  }
}

// Below this size, a logsumexp's rounding is too small to be worth another pass over the keys.
template <FloatVector V>
SERRATE_INLINE Mask<V> is_swamped(V logsumexp) {
  return (simd::abs(logsumexp) >= 128) & (simd::abs(logsumexp) < simd::kInfinity<V>);
}

template <class S, class T = Compute<S>>
RareQueries query_terms(const QueryTerms& to, const HeadRows& out, const HeadRows& out_cotangent,
                        const HeadRows& logsumexp, const HeadRows& logsumexp_cotangent) {
  HeadCursor<const S> outs(out);
  HeadCursor<const S> cotangents(out_cotangent);
  HeadCursor<const T> logs(logsumexp);
  HeadCursor<const T> log_cotangents(logsumexp_cotangent);
  const int64_t width = sizeof(S) == sizeof(T) ? out.width : 0;
  const int64_t whole = width & -kLanes<T>;
  RareQueries rare{false, false};
  for (int64_t column = 0; column < out.count; column += kLanes<T>) {
    const int64_t queries = smaller(kLanes<T>, out.count - column);
    T* log = as<T>(to.logsumexp) + column;
    T* delta = as<T>(to.deltas) + column;
    store(log, Vec<T>{});
    store(delta, Vec<T>{});
    Vec<T> products[kLanes<T>];
    clear(products);
    for (int64_t lane = 0; lane < queries; ++lane) {
      const S* a = outs.next();
      const S* b = cotangents.next();
      Vec<T> sum{};
      for (int64_t at = 0; at < whole; at += kLanes<T>) {
        sum = mul_add(load_widened(a + at), load_widened(b + at), sum);
      }
      if (const int64_t rest = width - whole; rest > 0) {
        sum = mul_add(load_widened(a + whole, rest), load_widened(b + whole, rest), sum);
      }
      products[lane] = sum;
      log[lane] = *logs.next();
      if (logsumexp_cotangent.data != nullptr) delta[lane] = -*log_cotangents.next();
    }
    const Vec<T> dots = add_lanes(products);
    const auto blind = load(log) == -kInf<T>;
    rare.blind |= any(blind);
    rare.swamped |= any(is_swamped(load(log)));
    store(log, select(blind, splat(kInf<T>), load(log)));
    store(delta, load(delta) + dots);
    store(as<T>(to.factors) + column, select(blind, Vec<T>{}, splat(T{1})));
  }
  return rare;
}

template <class T>
void add_weights(ScoreTile tile, const std::byte* cotangents, const std::byte* dropout,
                 const QueryTerms& terms) {
  for (int64_t column = 0; column < tile.columns; column += kLanes<T>) {
    Vec<T> sum{};
    Vec<T> product{};
    const Vec<T> logsumexp = load(as<T>(terms.logsumexp) + column);
    for_weights<T>(tile, column, logsumexp, [&](int64_t at, Vec<T> weights) {
      sum += weights;
      if (cotangents == nullptr) return;
      Vec<T> term = weights * load(as<T>(cotangents) + at);
      if (dropout != nullptr) term *= load(as<T>(dropout) + at);
      product += select(weights != 0, term, Vec<T>{});  // A hidden pair's may be NaN.
    });
    store(as<T>(terms.sums) + column, load(as<T>(terms.sums) + column) + sum);
    store(as<T>(terms.products) + column, load(as<T>(terms.products) + column) + product);
  }
}

template <class T>
void finish_deltas(const QueryTerms& terms, int64_t queries) {
  for (int64_t column = 0; column < queries; column += kLanes<T>) {
    T* deltas = as<T>(terms.deltas) + column;
    const Vec<T> sum = load(as<T>(terms.sums) + column);
    const Vec<T> mean = load(as<T>(terms.products) + column) / sum;
    store(deltas, load(deltas) + select(sum == 0, Vec<T>{}, mean));
  }
}

template <class T>
void softmax_gradient(ScoreTile tile, std::byte* cotangent_bytes, const std::byte* slopes,
                      const std::byte* dropout, const QueryTerms& terms) {
  T* scores = as<T>(tile.data);
  T* cotangents = as<T>(cotangent_bytes);
  for (int64_t column = 0; column < tile.columns; column += kLanes<T>) {
    const Vec<T> logsumexp = load(as<T>(terms.logsumexp) + column);
    const Vec<T> delta = load(as<T>(terms.deltas) + column);
    // A hidden pair passes no gradient, even if its slope or its cotangent is NaN.
    const auto write = [=](int64_t at, Vec<T> weights, Vec<T> kept, Vec<T> factor) {
      store(scores + at, kept);
      store(cotangents + at, bit_cast<Vec<T>>(to_bits(weights * factor) & to_bits(weights != 0)));
    };
    if (slopes == nullptr && dropout == nullptr && terms.sums == nullptr) {
      for_weights<T>(tile, column, logsumexp, [=](int64_t at, Vec<T> weights) {
        write(at, weights, weights, load(cotangents + at) - delta);
      });
      continue;
    }
    // The other queries keep their bits, whichever block they are in.
    const Vec<T> one = splat(T{1});
    const Vec<T> sum = terms.sums != nullptr ? load(as<T>(terms.sums) + column) : one;
    const Vec<T> correction = 1 / select(is_swamped(logsumexp), sum, one);
    for_weights<T>(tile, column, logsumexp, [=](int64_t at, Vec<T> weights) {
      weights *= correction;
      const Vec<T> keep = dropout != nullptr ? load(as<T>(dropout) + at) : one;
      const Vec<T> slope = slopes != nullptr ? load(as<T>(slopes) + at) : one;
      write(at, weights, weights * keep, (load(cotangents + at) * keep - delta) * slope);
    });
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
