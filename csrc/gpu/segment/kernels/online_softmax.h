// A sum of exp(score - shift) whose shift is not known yet, such as the scores' maximum: the online
// softmax of Milakov and Gimelshein. It costs more arithmetic than a pass of its own, so it serves
// only long segments, where that pass would read memory again. T and `$` are as in float_math.h.
//
// The sum is kept relative to a base, which starts at -inf and is then one of the scores. In the
// end it is multiplied by exp(base - shift), which also gives infinite scores their inf, 0 or NaN.

// In three floats, since a device may have no doubles.
#define LOG2_E_$ ((T)0x1.715476p0f + (T)0x1.4ae0cp-26f - (T)0x1.e88830p-52f)

INLINE T online_gap_$(T score, T base) { return score == base ? (T)0 : score - base; }

// The base moves only by a leap, so that the errors of rescaling fade even if every score rises.
INLINE void add_online_$(T* sum, T* base, T score) {
  const T gap = online_gap_$(score, *base);
  const bool leaps = gap > 2;
  // exp2 takes fewer steps than exp. Rounding its argument costs no more than rounding the gap did.
  const T weight = exp2((leaps ? -gap : gap) * LOG2_E_$);
  *sum = leaps ? fma(*sum, weight, (T)1) : *sum + weight;
  *base = leaps ? score : *base;
}

// Either order gives the same bits.
INLINE void combine_online_$(T* sum, T* base, T other_sum, T other_base) {
  const T gap = online_gap_$(other_base, *base);
  const T weight = exp(-fabs(gap));
  *sum = gap > 0 ? *sum * weight + other_sum : other_sum * weight + *sum;
  *base = maximum_$(*base, other_base);
}
