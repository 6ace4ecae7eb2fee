// Primitive, the definition of an op in the graph, and `apply`, which calls one.
//
// A primitive's comment gives its inputs in parentheses, then its attribute struct (see attrs.hpp).
// An input named `like` gives only its shape.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/value.hpp"
#include "graph/attrs.hpp"
#include "program/builder.hpp"

namespace serrate::detail {

struct Primitive;
struct Product;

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
  composite,  // `expand` writes it in other ops. An eager call prefers its `run`, if it has one.
  pointwise,  // `emit` computes each element from the inputs' elements at the same index.
  // The last two work along the axes of input 0 that their AlongAttrs name, through `emit`.
  reduction,  // The result has size 1 on those axes.
  sweep,      // The result has the shape of the input.
};

// An op's shape inference, and one way to compute it: `run`, `expand` or `emit`.
struct Primitive {
  std::string_view name;
  Role role;
  // Checks the inputs, which may be specs with unknown sizes, and returns the result's spec. It may
  // be null for a composite, which is then inlined: a trace records its expansion, and an eager
  // call runs the expansion fused.
  Value (*infer)(const Call& call);

  // Computes the result from real inputs. `result` comes in as the spec from `infer`.
  void (*run)(const Call& call, Value& result) = nullptr;
  Array (*expand)(const Call& call) = nullptr;  // A view may have one too, for lowering.
  // Adds the op to a Program. `terms` has an entry per input, unset for `shape_only`.
  Term (*emit)(const Call& call, ProgramBuilder& builder, std::span<const Term> terms) = nullptr;

  // For a matrix product, which can take an epilogue. The inputs are real, with two axes or more.
  Product (*as_product)(const Call& call) = nullptr;

  int shape_only = -1;          // An input whose elements are never read.
  bool data_dependent = false;  // Whether `run` finds sizes that `infer` leaves unknown.
  bool stops_gradient = false;
  bool refuses_gradient = false;  // Whether differentiating through it is an error.
  // For one with several results: whether they cost so much that a fused call keeps them for its
  // backward pass, which computes everything else again.
  bool is_worth_saving = false;
  // The name that users know, where it depends on the attributes.
  std::string_view (*label)(const Attrs& attrs) = nullptr;

  // Whether it is a view of all the rows of input 0, which only adds or removes the segments.
  bool keeps_rows = false;
  // Whether input 1 is segments whose total must be the rows of input 0.
  bool cuts_rows = false;
  // For an op that makes segments which a `cuts_rows` op then takes: like `run`, but given the
  // expected total, so that the device can validate the lengths without the host waiting.
  Value (*run_with_total)(const Call& call, std::int64_t total) = nullptr;
};

constexpr bool is_fusible(Role role) { return role >= Role::pointwise; }
constexpr bool is_view(Role role) { return role <= Role::relabel; }

inline std::string_view label_of(const Primitive& op, const Attrs& attrs) {
  return op.label != nullptr ? op.label(attrs) : op.name;
}

// Every op goes through here. It records the call if this thread is tracing, and otherwise runs it.
ValuePtr apply(const Primitive& op, const Inputs& inputs, const Attrs& attrs = {});

}  // namespace serrate::detail
