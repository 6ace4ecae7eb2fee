// Cheaper forms of the usual activations, for an epilogue that stores only half types. With erfc,
// GELU alone would take as long as a product of depth 600.

INLINE f32 approximate_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// relu(x) - t P(-t), for t = |x| and the normal distribution P. The polynomial is a minimax fit of
// log2 P(-t). The relative error is under 7e-5 where float16 can hold the result, and 6e-4 beyond.
INLINE f32 half_gelu(f32 x) {
  constexpr f32 kTerms[] = {3.38028094e-08f,  -2.07465291e-06f, 5.46728043e-05f,
                            -0.000819208159f, 0.00785371382f,   -0.0521372072f,
                            -0.460812718f,    -1.1501236f,      -1.00008643f};
  const f32 t = fminf(fabsf(x), 13.5f);
  f32 exponent = kTerms[0];
  UNROLLED for (int i = 1; i < 9; ++i) exponent = fma(exponent, t, kTerms[i]);
  return fma(-t, approximate_exp2(exponent), maximum_f32(x, -0.0f));  // A zero keeps x's sign.
}

INLINE f32 half_sigmoid(f32 x) { return __fdividef(1, 1 + approximate_exp2(x * -1.44269504f)); }

#define op_gelu_f32(x) half_gelu(x)
#define op_sigmoid_f32(x) half_sigmoid(x)
