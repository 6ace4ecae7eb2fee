#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/value.hpp"
#include "graph/attrs.hpp"
#include "program/builder.hpp"

namespace serrate::detail {

struct Primitive;

using Inputs = SmallVector<ValuePtr, 4>;

struct Call {
  const Primitive& op;
  const Inputs& inputs;
  const Attrs& attrs;

  const Value& input(int index) const { return *inputs[index]; }
};

// How a primitive runs, and so what the fuser may do with it.
enum class Role : std::uint8_t {
  view,       // `infer` is all there is: the result shares the memory of input 0, or needs none.
  relabel,    // A view that only adds or removes axes of size 1, so it can follow a reduction.
  opaque,     // `run` computes it, as a step of its own.
  composite,  // `expand` writes it in other ops.
  pointwise,  // `emit` computes each element from the inputs' elements at the same place.
  // The last two work along the axes of input 0 that their AlongAttrs name, through `emit`.
  reduction,  // The result has size 1 on those axes.
  sweep,      // The result has the shape of the input.
};

// An op as the graph knows it.
struct Primitive {
  std::string_view name;
  Role role;
  // Checks the inputs, which may be specs with unknown sizes, and describes the result. A composite
  // without one is never a node: a trace gets its expansion, and otherwise that runs fused.
  Value (*infer)(const Call& call);

  // Completes what `infer` gave, from real inputs.
  void (*run)(const Call& call, Value& result) = nullptr;
  Array (*expand)(const Call& call) = nullptr;  // A view may have one too, for lowering.
  // `terms` has an entry per input; those of `shape_only` inputs are not set.
  Term (*emit)(const Call& call, ProgramBuilder& builder, std::span<const Term> terms) = nullptr;

  int shape_only = -1;          // An input whose elements are never read.
  bool data_dependent = false;  // Whether `run` finds sizes that `infer` leaves unknown.
  bool stops_gradient = false;
  bool refuses_gradient = false;  // Whether it is an error for a gradient to need to pass.
  // The name that users know, where it depends on the attributes.
  std::string_view (*label)(const Attrs& attrs) = nullptr;

  // Whether input 1 is segments whose total must be the rows of input 0.
  bool cuts_rows = false;
  // For segments that such an op takes: as `run`, but it leaves their check to the device.
  Value (*run_with_total)(const Call& call, std::int64_t total) = nullptr;
};

constexpr bool is_fusible(Role role) { return role >= Role::pointwise; }
constexpr bool is_view(Role role) { return role <= Role::relabel; }

inline std::string_view label_of(const Primitive& op, const Attrs& attrs) {
  return op.label != nullptr ? op.label(attrs) : op.name;
}

// The gate that every op passes: it records the call if this thread is tracing, and else runs it.
ValuePtr apply(const Primitive& op, const Inputs& inputs, const Attrs& attrs = {});

}  // namespace serrate::detail
