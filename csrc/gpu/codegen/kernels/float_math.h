// What the op table's float expressions call. It is included once for each float type in a Program,
// with T as the type and `$` replaced by its name.

INLINE T remainder_$(T a, T b) {
  const T rest = fmod(a, b);
  if (rest == 0) return copysign((T)0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Derived from the exact remainder, since floor(a / b) is one too high where a / b rounds up.
INLINE T floor_divide_$(T a, T b) {
  if (b == 0 || isinf(a) || isinf(b)) return a / b;
  const T rest = fmod(a, b);
  T exact = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) exact -= 1;
  if (exact == 0) return copysign((T)0, a / b);
  const T below = floor(exact);
  return exact - below > (T)0.5f ? below + 1 : below;
}

// The built-in may be an ULP high even where one argument is too small to count, and next to the
// largest float that overflows.
INLINE T hypot_$(T a, T b) {
  const T longer = maximum_$(fabs(a), fabs(b));
  return minimum_$(fabs(a), fabs(b)) < longer * (T)1e-8f ? longer : hypot(a, b);
}

INLINE T logaddexp_$(T a, T b) {
  const T gap = a == b ? (T)0 : fabs(a - b);  // Equal infinities would give NaN.
  return maximum_$(a, b) + log1p(exp(-gap));
}

// exp(-a) would overflow while the result is still a subnormal.
INLINE T sigmoid_$(T a) {
  const T small = exp(-fabs(a));
  return (a < 0 ? small : (T)1) / (1 + small);
}

// exp(a) is subnormal before a * exp(a) is, so there it is taken as two factors.
INLINE T silu_$(T a) {
  const bool is_far = a < -80;
  const T small = exp(is_far ? a + 32 : -fabs(a));
  if (is_far) return small == 0 ? -small : a * small * exp((T)-32);
  return (a < 0 ? a * small : a) / (1 + small);
}

// 1 + erf(x) would cancel for negative x.
INLINE T gelu_$(T a) {
  const T share = (T)0.5f * erfc(-a * sqrt((T)0.5f));
  return share == 0 ? copysign(share, a) : a * share;
}

// Multiplies a product, whose exponent is kept apart, by `value` times 2 to the `power`.
INLINE void multiply_apart_$(T* product, i64* exponent, T value, i64 power) {
  int of_value;
  int of_product;
  *product = frexp(*product * frexp(value, &of_value), &of_product);
  *exponent += power + of_value + of_product;
}

// The float32 next to `a` whose last bit is 1, unless `a` is a float32 already. Rounding that to a
// half type gives what rounding `a` itself would.
INLINE f32 round_to_odd_$(T a) {
  const f32 nearest = (f32)a;
  if ((T)nearest == a || a != a) return nearest;
  return f32_of_bits((bits_of_f32(nearest) - (fabs((T)nearest) > fabs(a) ? 1 : 0)) | 1);
}
