// The hash runs for each score, so it works on 32 bits, and most of it depends only on the head or
// the query, where a kernel computes it once.
#include "ops/attention/dropout.hpp"

#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

struct LiteralAttrs {
  std::uint32_t bits;
  SERRATE_ATTRS(bits)
};

// (like), LiteralAttrs: a uint32 that is compiled into the kernel, where a scalar is passed to it.
constexpr Primitive kLiteral{
    .name = "literal",
    .role = Role::pointwise,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::uint32); },
    .emit =
        [](const Call& call, ProgramBuilder& builder, std::span<const Term>) {
          return builder.literal(call.attrs.as<LiteralAttrs>().bits, DType::uint32);
        },
    .shape_only = 0,
};

Array literal_for(const Array& like, std::uint32_t bits) {
  return call(kLiteral, {value_of(like)}, LiteralAttrs{bits});
}

// One round of a multiplicative hash. Its high bits depend on all those of `bits`.
Array hash_round(const Array& bits, std::uint32_t shift, std::uint32_t multiplier) {
  return (bits ^ bitwise_right_shift(bits, literal_for(bits, shift))) *
         literal_for(bits, multiplier);
}

// `index` steps through all 32-bit numbers by 2^32 over the golden ratio, from `start`. The rounds
// are those of Wellons's lowbias32.
Array hash_from(const Array& start, const Array& index) {
  const Array counter = start + converted(index, DType::uint32) * literal_for(index, 0x9e3779b9U);
  return hash_round(hash_round(counter, 16, 0x7feb352dU), 15, 0x846ca68bU);
}

}  // namespace

Array dropout_factor(const Pair& pair, const DropoutRate& rate) {
  const Array& seed = pair.seed.value();  // NOLINT(*-unchecked-optional-access)
  const Array low = converted(seed, DType::uint32);
  const Array high = converted(bitwise_right_shift(seed, 32), DType::uint32);
  // Both halves reach each query's start, so two heads share no mask even if one half collides.
  const Array start = hash_from(hash_from(low, pair.head), pair.query) ^ high;
  return where(is_kept(hash_from(start, pair.key), Array(rate.threshold)), Array(rate.scale), 0);
}

}  // namespace serrate::detail
