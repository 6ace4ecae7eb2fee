// Compares integers with a float through an integer bound, and adds them in fixed point.
#include "ops/integer_and_float.hpp"

#include <algorithm>
#include <cmath>

#include "core/scalar.hpp"
#include "ops/index_math.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

// A whole number modulo 2^64.
std::uint64_t wrapped(double whole) {
  const auto size = static_cast<std::uint64_t>(std::fmod(std::abs(whole), 0x1p64));
  return whole < 0 ? -size : size;
}

// An integer scalar derived from a float. It is not marked `integral`, so common subexpression
// elimination never merges two that happen to be equal.
ValuePtr part_of_float(std::uint64_t bits, DType dtype) {
  return share({.form = Form::scalar,
                .dtype = dtype,
                .bits = size_of(dtype) == 8 ? bits : static_cast<std::uint32_t>(bits)});
}

// The comparison that gives the same with its operands swapped.
Op mirrored(Op op) {
  switch (op) {
    case Op::less: return Op::greater;
    case Op::less_equal: return Op::greater_equal;
    case Op::greater: return Op::less;
    case Op::greater_equal: return Op::less_equal;
    default: return op;
  }
}

bool holds_for_zero(Op op, double number) {
  switch (op) {
    case Op::less: return 0 < number;
    case Op::less_equal: return 0 <= number;
    case Op::greater: return 0 > number;
    case Op::greater_equal: return 0 >= number;
    default: return (number == 0) == (op == Op::equal);
  }
}

// The whole number that any integer compares with just as it does with `number`. For == and != it
// is `number` itself.
double whole_bound(Op op, double number) {
  if (op == Op::equal || op == Op::not_equal) return number;
  return op == Op::less || op == Op::greater_equal ? std::ceil(number) : std::floor(number);
}

struct ComparisonAttrs {
  Op op;
  SERRATE_ATTRS(op)
};

// (x, value, decides, answer), ComparisonAttrs.
constexpr Primitive kCompareToBound = inlined([](const Call& call) {
  const std::array<Operand, 2> operands = {Array(call.inputs[0]), Array(call.inputs[1])};
  return where(Array(call.inputs[2]), Array(call.inputs[3]),
               elementwise(call.attrs.as<ComparisonAttrs>().op, operands));
});

// The sum of an integer and a number is taken in fixed point, with a sticky last bit for anything
// cut off (round to odd). With 26 bits or more, that rounds to float32 as the exact sum would. A
// sum needs one of:
//
//   coarse   units of 2^shift, large enough that nothing overflows
//   fine     units of 2^-32, modulo 2^64, for a sum too small to have 26 coarse bits
//   nearest  the host's own result, for the one integer that may leave less than a half
enum SumInput : std::uint8_t {
  kInteger,
  kCoarseShift,
  kLowMask,     // The bits that the shift cuts off.
  kLowPart,     // Those of the number.
  kLowIfExact,  // Those of an integer whose sum has none.
  kCoarsePart,  // The number in coarse units.
  kCoarseUnit,  // Both units are negative where the integer is subtracted.
  kFinePart,
  kFineUnit,
  kFineIfNearest,
  kNearestSum,
};
constexpr int kFineBits = 32;
constexpr int kEnoughBits = 26;

Term emit_sum(const Call& /*call*/, ProgramBuilder& builder, std::span<const Term> terms) {
  const auto of = [&](Op op, auto... operands) {
    return builder.apply(op, std::array{operands...});
  };
  const auto word = [&](Term term) { return builder.cast(term, DType::int64); };
  const auto real = [&](Term units, SumInput unit) {
    return of(Op::multiply, builder.cast(units, DType::float32), terms[unit]);
  };
  const Term x = word(terms[kInteger]);
  const Term shift = terms[kCoarseShift];
  const Term unshifted = terms[kInteger].dtype == DType::uint64 ? terms[kInteger] : x;
  const Term high = of(Op::bitwise_right_shift, unshifted, builder.cast(shift, unshifted.dtype));
  const Term low = of(Op::bitwise_and, x, terms[kLowMask]);
  const Term carry = of(Op::bitwise_right_shift, of(Op::add, low, terms[kLowPart]), shift);
  const Term coarse =
      of(Op::bitwise_or, of(Op::add, of(Op::add, word(high), terms[kCoarsePart]), carry),
         word(of(Op::not_equal, low, terms[kLowIfExact])));

  const Term raised = of(Op::bitwise_left_shift, x, builder.literal(kFineBits, DType::int64));
  const Term fine = of(Op::add, raised, terms[kFinePart]);
  const Term is_nearest = of(Op::equal, fine, terms[kFineIfNearest]);
  const Term small = of(Op::where, is_nearest, terms[kNearestSum], real(fine, kFineUnit));

  const Term enough = builder.literal(std::uint64_t{1} << kEnoughBits, DType::int64);
  return of(Op::where, of(Op::less, of(Op::abs, coarse), enough), small, real(coarse, kCoarseUnit));
}

constexpr Primitive kAddFloat{
    .name = "add_float",
    .role = Role::pointwise,
    .infer = [](const Call& call) { return spec_like(call.input(kInteger), DType::float32); },
    .emit = emit_sum,
};

// number + sign * x, as sign * (x + addend).
Array add_float(double number, double sign, const Array& x) {
  constexpr double kOverflows = 0x1p200;  // As any larger number would.
  const double addend = std::fmin(std::fmax(sign * number, -kOverflows), kOverflows);
  const double whole = std::floor(addend);
  const int scale = std::ilogb(std::max(std::abs(addend), 0x1p65)) - 61;
  // Beyond this shift an integer can only break a tie, which any small amount of its sign does.
  const int shift = std::min(scale, 62);
  const std::uint64_t mask = (std::uint64_t{1} << shift) - 1;

  const double raised = std::ldexp(addend, kFineBits);
  const std::uint64_t fine = wrapped(std::floor(raised)) | (raised != std::floor(raised) ? 1 : 0);
  const double nearest = 0.0 - std::round(addend);

  const auto word = [](std::uint64_t bits) { return part_of_float(bits, DType::int64); };
  const auto real = [](double value) { return scalar_value("add", value, DType::float32); };
  return call(kAddFloat,
              {value_of(x), word(shift), word(mask), word(wrapped(whole) & mask),
               word(whole == addend ? -wrapped(whole) & mask : ~std::uint64_t{0}),
               word(wrapped(std::floor(std::ldexp(whole, -scale)))),
               real(std::isnan(number) ? number : std::ldexp(sign, scale)), word(fine),
               real(std::ldexp(sign, -kFineBits)), word(fine + (wrapped(nearest) << kFineBits)),
               real(number + sign * nearest)});
}

}  // namespace

IntegerBound integer_bound(Op op, DType dtype, double number) {
  const double bound = whole_bound(op, number);
  const bool fits = holds(dtype, bound);
  return {Array(part_of_float(fits ? wrapped(bound) : 0, dtype)),
          Array(part_of_float(fits ? 0 : 1, DType::boolean)),
          Array(part_of_float(holds_for_zero(op, number) ? 1 : 0, DType::boolean))};
}

std::optional<Array> integer_with_float(Op op, std::span<const Operand> operands) {
  if (operands.size() != 2) return {};
  const bool is_first = operands[0].array() != nullptr;
  const Array* x = operands[is_first ? 0 : 1].array();
  const Scalar* scalar = operands[is_first ? 1 : 0].scalar();
  if (x == nullptr || scalar == nullptr || is_float(x->dtype()) ||
      scalar->kind() != Scalar::Kind::real) {
    return {};
  }
  const double number = scalar->real();
  if (info(op).rule == Rule::comparison) {
    const Op with_x_first = is_first ? op : mirrored(op);
    const auto [value, decides, answer] = integer_bound(with_x_first, x->dtype(), number);
    return call(kCompareToBound,
                {value_of(*x), value_of(value), value_of(decides), value_of(answer)},
                ComparisonAttrs{with_x_first});
  }
  if (!is_integer(x->dtype()) || (op != Op::add && op != Op::subtract)) return {};
  if (op == Op::add) return add_float(number, 1, *x);
  return is_first ? add_float(-number, 1, *x) : add_float(number, -1, *x);
}

}  // namespace serrate::detail
