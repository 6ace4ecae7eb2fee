// What the op table's integer expressions call. It is included once for each integer type in a
// Program, with T as the type, U as its unsigned twin and `$` replaced by its name. Arithmetic goes
// through U, because a signed overflow is undefined and ours must wrap.

INLINE bool is_signed_$(void) { return (T)-1 < (T)1; }
INLINE bool is_negative_$(T a) { return is_signed_$() && (U)a >> (8 * sizeof(T) - 1) != 0; }
INLINE T highest_$(void) { return (T)(is_signed_$() ? ~(U)0 >> 1 : ~(U)0); }
INLINE T lowest_$(void) { return ~highest_$(); }

INLINE T add_$(T a, T b) { return (T)((U)a + (U)b); }
INLINE T subtract_$(T a, T b) { return (T)((U)a - (U)b); }
INLINE T multiply_$(T a, T b) { return (T)((U)a * (U)b); }
INLINE T abs_$(T a) { return is_negative_$(a) ? subtract_$(0, a) : a; }
INLINE T sign_$(T a) { return is_negative_$(a) ? (T)-1 : (T)(a != 0); }

INLINE T floor_divide_$(T a, T b) {
  if (b == 0) return 0;
  if (is_signed_$() && b == (T)-1) return subtract_$(0, a);  // The lowest value would overflow.
  const T truncated = a / b;
  return truncated * b != a && is_negative_$(a ^ b) ? truncated - 1 : truncated;
}

INLINE T remainder_$(T a, T b) {
  return b == 0 ? (T)0 : subtract_$(a, multiply_$(floor_divide_$(a, b), b));
}

INLINE T pow_$(T base, T exponent) {
  if (is_negative_$(exponent)) {
    if (abs_$(base) != 1) return 0;
    return (exponent & 1) != 0 ? base : (T)1;
  }
  T power = 1;
  ROLLED for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) power = multiply_$(power, base);
    base = multiply_$(base, base);
  }
  return power;
}

INLINE T left_shift_$(T a, T count) { return (U)count < 8 * sizeof(T) ? (T)((U)a << count) : (T)0; }

INLINE T right_shift_$(T a, T count) {
  if ((U)count < 8 * sizeof(T)) return a >> count;
  return is_negative_$(a) ? (T)-1 : (T)0;
}
