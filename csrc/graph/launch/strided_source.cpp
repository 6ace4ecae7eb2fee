#include "graph/launch/strided_source.hpp"

#include <algorithm>
#include <array>

#include "core/scalar.hpp"
#include "graph/primitive.hpp"

namespace serrate::detail {
namespace {

// (ids, words...).
constexpr Primitive kStridedOffsets{
    .name = "gather",
    .role = Role::pointwise,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .emit =
        [](const Call&, ProgramBuilder& builder, std::span<const Term> terms) {
          return strided_offset(builder, terms[0], terms.subspan(1));
        },
};

}  // namespace

StridedAxes::StridedAxes(const Value& value, int axes) {
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t size = std::max<std::int64_t>(value.shape[axis], 1);
    lowest += std::min<std::int64_t>((size - 1) * value.strides[axis], 0);
    words.push_back(size);
    words.push_back(value.strides[axis]);
  }
  if (axes > 0) words[0] = -lowest;
}

Term strided_offset(ProgramBuilder& builder, Term index, std::span<const Term> words) {
  const auto apply = [&builder](Op op, Term a, Term b) {
    return builder.apply(op, std::array{a, b});
  };
  Term offset = words[0];
  Term rest = index;
  for (std::size_t word = words.size() - 2; word > 0; word -= 2) {
    const Term outer = apply(Op::floor_divide, rest, words[word]);
    const Term position = apply(Op::subtract, rest, apply(Op::multiply, outer, words[word]));
    offset = apply(Op::add, offset, apply(Op::multiply, position, words[word + 1]));
    rest = outer;
  }
  offset = apply(Op::add, offset, apply(Op::multiply, rest, words[1]));
  const Term is_negative = builder.compare(Op::less, index, builder.literal(0, DType::int64));
  return builder.apply(Op::where, std::array{is_negative, index, offset});
}

ValuePtr strided_offsets(const ValuePtr& ids, const StridedAxes& axes) {
  Inputs inputs = {ids};
  for (const std::int64_t word : axes.words) {
    inputs.push_back(scalar_value("gather", word, DType::int64));
  }
  return detail::apply(kStridedOffsets, inputs);
}

bool prefers_copy(const Value& source, std::int64_t elements) {
  return source.device.framework == Framework::cpu && element_count(source) <= elements;
}

}  // namespace serrate::detail
