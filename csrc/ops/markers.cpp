// The identity primitives behind markers.hpp.
#include "ops/markers.hpp"

#include "graph/results.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate::detail {
namespace {

enum class Gradient : std::uint8_t { passes, stops, is_refused };

constexpr Primitive passing_on(std::string_view name, Gradient gradient = Gradient::passes) {
  return {.name = name,
          .role = Role::view,
          .infer = [](const Call& call) { return view_of(call.input(0)); },
          .expand = [](const Call& call) { return Array(call.inputs[0]); },
          .stops_gradient = gradient == Gradient::stops,
          .refuses_gradient = gradient == Gradient::is_refused};
}

constexpr Primitive kAlias = passing_on("alias");
constexpr Primitive kStopGradient = passing_on("stop_gradient", Gradient::stops);
constexpr Primitive kEnterRegion = passing_on("enter_region", Gradient::stops);
constexpr Primitive kLeaveRegion = passing_on("leave_region", Gradient::is_refused);

struct RegionResultAttrs {
  std::int64_t result;  // Which of the region's results it is.
  SERRATE_ATTRS(result)
};

// (result, token), RegionResultAttrs.
constexpr Primitive kRegionResult = passing_on("region_result");

// (owner, inputs...). The token is a float so that tapes follow it, and has no memory.
constexpr Primitive kRegion{
    .name = "region",
    .role = Role::view,
    .infer = [](const Call& /*call*/) { return spec({}, DType::float32, {}); },
};

// (tuple, saved), ResultAttrs.
constexpr Primitive kSavedResult{
    .name = "result",
    .role = Role::composite,
    .infer = [](const Call& call) { return kResult.infer(call); },
    .expand =
        [](const Call& call) {
          const Array like = detail::call(kResult, {call.inputs[0]}, call.attrs);
          const Array saved(call.inputs[1]);
          return with_rows(like, saved);
        },
};

struct SameSizeAttrs {
  int axis_of_a;
  int axis_of_b;
  SERRATE_ATTRS(axis_of_a, axis_of_b)
};

// (a, b), SameSizeAttrs.
constexpr Primitive kSameSize{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const auto [axis_of_a, axis_of_b] = call.attrs.as<SameSizeAttrs>();
          return verdict(!differ(call.input(0).shape[axis_of_a], call.input(1).shape[axis_of_b]));
        },
};

}  // namespace

ValuePtr alias(const ValuePtr& x) { return apply(kAlias, {x}); }
ValuePtr stop_gradient(const ValuePtr& x) { return apply(kStopGradient, {x}); }

ValuePtr enter_region(const ValuePtr& x) { return apply(kEnterRegion, {x}); }
ValuePtr leave_region(const ValuePtr& x) { return apply(kLeaveRegion, {x}); }

ValuePtr open_region(const ValuePtr& owner, std::span<const ValuePtr> inputs) {
  Inputs all = {owner};
  for (const ValuePtr& input : inputs) all.push_back(input);
  return detail::apply(kRegion, all);
}

ValuePtr region_result(const ValuePtr& result, const ValuePtr& token, std::int64_t index) {
  return apply(kRegionResult, {result, token}, RegionResultAttrs{index});
}

ValuePtr saved_result(const ValuePtr& tuple, const Attrs& attrs, const ValuePtr& saved) {
  return apply(kSavedResult, {tuple, saved}, attrs);
}

void guard_same_size(const ValuePtr& a, int axis_of_a, const ValuePtr& b, int axis_of_b) {
  guard_verdict(kSameSize, {a, b}, SameSizeAttrs{axis_of_a, axis_of_b});
}

void guard_verdict(const Primitive& op, const Inputs& inputs, const Attrs& attrs) {
  if (Tracer* tracer = Tracer::active()) tracer->guard(*apply(op, inputs, attrs));
}

}  // namespace serrate::detail
