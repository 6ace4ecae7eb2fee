// Approximations for the ops of a score Program that take the score itself. Their errors are below
// that of rounding it to a half type. Arithmetic on positions alone stays exact.

INLINE f32 fast_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE f32 fast_op_tanh_f32(f32 x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE f32 fast_op_sech_squared_f32(f32 x) {
  const f32 y = fast_op_tanh_f32(x);
  return fma(-y, y, 1.0f);
}

INLINE f32 fast_op_divide_f32(f32 a, f32 b) { return a * fast_reciprocal(b); }
INLINE f32 fast_op_divide_cotangent_f32(f32 a, f32 b) {
  return a == 0 ? a : a * fast_reciprocal(b);
}
