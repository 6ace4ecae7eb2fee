// Shape inference and instructions for each fusible primitive.
#include "graph/primitives.hpp"

#include <limits>

namespace serrate::detail {
namespace {

using Terms = std::span<const Term>;

Value infer_per_segment_index(const Call& call) {
  return reduced_spec(call.input(0), call.attrs.as<AlongAttrs>().axes, DType::int64);
}

// Any integer as an int64. A uint64 beyond that is clamped, so that it cannot wrap to a valid
// negative index.
Term as_index(ProgramBuilder& builder, Term index) {
  if (index.dtype == DType::uint64) {
    const Term largest = builder.literal(std::numeric_limits<std::int64_t>::max(), index.dtype);
    index = builder.apply(Op::minimum, std::array{index, largest});
  }
  return builder.cast(index, DType::int64);
}

}  // namespace

Value gathered_spec(const Value& source, const Value& ids, int leading) {
  Dims shape = ids.shape;
  for (int axis = leading; axis < source.rank(); ++axis) shape.push_back(source.shape[axis]);
  return spec(std::move(shape), source.dtype, source.device, ids.segments);
}

constexpr Primitive kElementwise{
    .name = "elementwise",
    .role = Role::pointwise,
    .infer =
        [](const Call& call) {
          const OpInfo& op = info(call.attrs.as<ElementwiseAttrs>().op);
          const DType dtype =
              gives_bool(op.rule) ? DType::boolean : call.attrs.as<ElementwiseAttrs>().dtype;
          return broadcast_spec(op.name, call.inputs, dtype);
        },
    .emit =
        [](const Call& call, ProgramBuilder& builder, Terms terms) {
          const Op op = call.attrs.as<ElementwiseAttrs>().op;
          if (info(op).rule == Rule::comparison) return builder.compare(op, terms[0], terms[1]);
          SmallVector<Term, 3> operands;
          for (const Term term : terms) {
            const bool is_condition = op == Op::where && operands.empty();
            operands.push_back(builder.cast(
                term, is_condition ? DType::boolean : call.attrs.as<ElementwiseAttrs>().dtype));
          }
          return builder.apply(op, operands);
        },
    .label = [](const Attrs& attrs) { return info(attrs.as<ElementwiseAttrs>().op).name; },
};

constexpr Primitive kCast{
    .name = "astype",
    .role = Role::pointwise,
    .infer =
        [](const Call& call) { return spec_like(call.input(0), call.attrs.as<CastAttrs>().dtype); },
    .emit =
        [](const Call& call, ProgramBuilder& builder, Terms terms) {
          const DType dtype = call.attrs.as<CastAttrs>().dtype;
          switch (call.attrs.as<CastAttrs>().rounding) {
            case CastRounding::deferred: return Term{terms[0].instruction, dtype};
            case CastRounding::both: return builder.cast(builder.round_to_storage(terms[0]), dtype);
            default: return builder.cast(terms[0], dtype);
          }
        },
};

constexpr Primitive kBroadcastLike{
    .name = "broadcast",
    .role = Role::pointwise,
    .infer =
        [](const Call& call) {
          check_broadcasts_to(call.op.name, call.inputs[0], call.inputs[1]);
          return spec_like(call.input(1), call.input(0).dtype);
        },
    .emit = [](const Call&, ProgramBuilder&, Terms terms) { return terms[0]; },
    .shape_only = 1,
};

constexpr Primitive kReduce{
    .name = "reduce",
    .role = Role::reduction,
    .infer =
        [](const Call& call) {
          const DType dtype =
              info(call.attrs.as<AlongAttrs>().reducer).acc.type(call.input(0).dtype);
          return reduced_spec(call.input(0), call.attrs.as<AlongAttrs>().axes, dtype);
        },
    .emit =
        [](const Call& call, ProgramBuilder& builder, Terms terms) {
          return builder.reduce(call.attrs.as<AlongAttrs>().reducer, terms[0]);
        },
    .label = [](const Attrs& attrs) { return info(attrs.as<AlongAttrs>().reducer).name; },
};

constexpr Primitive kCount{
    .name = "count",
    .role = Role::reduction,
    .infer = infer_per_segment_index,
    .emit = [](const Call&, ProgramBuilder& builder, Terms) { return builder.length(); },
    .shape_only = 0,
};

constexpr Primitive kPosition{
    .name = "position",
    .role = Role::sweep,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .emit = [](const Call&, ProgramBuilder& builder, Terms) { return builder.position(); },
    .shape_only = 0,
};

constexpr Primitive kSegmentIndex{
    .name = "segment_index",
    .role = Role::reduction,
    .infer = infer_per_segment_index,
    .emit = [](const Call&, ProgramBuilder& builder, Terms) { return builder.segment(); },
    .shape_only = 0,
};

constexpr Primitive kScan{
    .name = "scan",
    .role = Role::sweep,
    .infer = [](const Call& call) { return spec_like(call.input(0), call.input(0).dtype); },
    .emit =
        [](const Call& call, ProgramBuilder& builder, Terms terms) {
          return builder.scan(call.attrs.as<AlongAttrs>().op, call.attrs.as<AlongAttrs>().reverse,
                              terms[0], terms.size() > 1 ? std::optional(terms[1]) : std::nullopt);
        },
};

constexpr Primitive kCheck{
    .name = "check_index",
    .role = Role::pointwise,
    .infer =
        [](const Call& call) {
          return broadcast_spec(label_of(call.attrs.as<CheckAttrs>().indexer), call.inputs,
                                DType::int64);
        },
    .emit =
        [](const Call& call, ProgramBuilder& builder, Terms terms) {
          return builder.check(call.attrs.as<CheckAttrs>().indexer, as_index(builder, terms[0]),
                               terms[1]);
        },
};

// These two have no `emit`. recipe.cpp emits them, since their sources are read from memory by
// index.
constexpr Primitive kLookup{
    .name = "gather",
    .role = Role::pointwise,
    .infer = [](const Call& call) { return spec_like(call.input(1), call.input(0).dtype); },
};

constexpr Primitive kGatherRows{
    .name = "gather",
    .role = Role::pointwise,
    .infer =
        [](const Call& call) {
          return gathered_spec(call.input(0), call.input(1), call.attrs.as<RowsAttrs>().leading);
        },
};

}  // namespace serrate::detail
