// The elementwise ops of elementwise.def, their type promotion, and casts.
#include <array>
#include <optional>
#include <utility>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/writes.hpp"
#include "ops/integer_and_float.hpp"
#include "ops/internal.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// Arrays settle the dtype first, and scalars adopt it where they can.
DType promoted(std::span<const Operand> operands) {
  DType dtype = DType::boolean;
  for (const Operand& operand : operands) {
    if (const Array* array = operand.array()) dtype = result_type(dtype, array->dtype());
  }
  for (const Operand& operand : operands) {
    if (const Scalar* scalar = operand.scalar()) dtype = result_type(dtype, *scalar);
  }
  return dtype;
}

// The dtype that an op's operands are converted to.
DType operand_dtype(const OpInfo& op, std::span<const Operand> operands) {
  const DType dtype = promoted(op.rule == Rule::selection ? operands.subspan(1) : operands);
  const auto require = [&](bool allowed, std::string_view kinds) {
    if (!allowed) fail<TypeError>(op.name, ": operands must be ", kinds, ", got ", dtype, ".");
    return dtype;
  };
  switch (op.rule) {
    case Rule::number: return require(dtype != DType::boolean, "integers or floats");
    case Rule::integer: return require(is_integer(dtype), "integers");
    case Rule::bits: return require(!is_float(dtype), "integers or bools");
    case Rule::real:
    case Rule::predicate: return real_dtype(dtype);
    case Rule::logic: return DType::boolean;
    default: return dtype;
  }
}

// What kElementwise takes for an op on these operands.
std::pair<Inputs, ElementwiseAttrs> elementwise_call(Op op, std::span<const Operand> operands) {
  const DType dtype = operand_dtype(info(op), operands);
  Inputs inputs;
  bool has_array = false;
  for (const Operand& operand : operands) {
    if (const Array* array = operand.array()) {
      inputs.push_back(value_of(*array));
      has_array = true;
    } else if (info(op).rule == Rule::logic || (op == Op::where && inputs.empty())) {
      inputs.push_back(scalar_value(info(op).name, operand.scalar()->real() != 0, DType::boolean));
    } else {
      inputs.push_back(scalar_value(info(op).name, *operand.scalar(), dtype));
    }
  }
  if (!has_array) {
    inputs[0] = apply(kBroadcastLike, {inputs[0], value_of(blank("full", {}, dtype, {}))});
  }
  const Scalar* exponent = op == Op::pow ? operands[1].scalar() : nullptr;
  if (exponent != nullptr && exponent->kind() == Scalar::Kind::integer &&
      exponent->integer() == 2) {
    return {Inputs{inputs[0]}, ElementwiseAttrs{Op::square, dtype}};
  }
  return {std::move(inputs), ElementwiseAttrs{op, dtype}};
}

}  // namespace

Array detail::elementwise(Op op, std::span<const Operand> operands) {
  if (std::optional<Array> exact = integer_with_float(op, operands)) return *std::move(exact);
  const auto [inputs, attrs] = elementwise_call(op, operands);
  return call(kElementwise, inputs, attrs);
}

bool detail::try_update(Op op, const Array& target, const Operand& other) {
  const std::array<Operand, 2> operands = {target, other};
  if (operand_dtype(info(op), operands) != target.dtype()) return false;
  const auto [inputs, attrs] = elementwise_call(op, operands);
  return try_apply_in_place(kElementwise, inputs, attrs);
}

#define SERRATE_OP_1(name) \
  Array name(const Operand& x) { return elementwise(Op::name, {&x, 1}); }
#define SERRATE_OP_2(name)                            \
  Array name(const Operand& x1, const Operand& x2) {  \
    return elementwise(Op::name, std::array{x1, x2}); \
  }
#define SERRATE_OP_3(name)                                              \
  Array name(const Operand& x1, const Operand& x2, const Operand& x3) { \
    return elementwise(Op::name, std::array{x1, x2, x3});               \
  }
#define SERRATE_OP(name, arity, ...) SERRATE_OP_##arity(name)
#include "serrate/elementwise.def"

Array astype(const Array& x, DType dtype) {
  return call(kCast, {value_of(x)}, CastAttrs{dtype, CastRounding::both});
}

Array detail::converted(const Array& x, DType dtype) {
  return x.dtype() == dtype ? x
                            : call(kCast, {value_of(x)}, CastAttrs{dtype, CastRounding::result});
}

}  // namespace serrate
