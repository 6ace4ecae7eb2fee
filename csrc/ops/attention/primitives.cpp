// Shape inference for attention, with all its checks of sizes, and its launches.
#include "ops/attention/primitives.hpp"

#include <bit>
#include <functional>
#include <vector>

#include "core/message.hpp"
#include "graph/launch/attention.hpp"
#include "graph/results.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/attention/formula.hpp"

namespace serrate::detail {
namespace {

std::string attention_subject(const Call& call) {
  return message(kAttentionName, " of q ", format_shape(call.input(kQueries).shape), ", k ",
                 format_shape(call.input(kKeys).shape), " and v ",
                 format_shape(call.input(kValueRows).shape));
}

template <class E = ValueError, class... Reason>
[[noreturn]] void refuse_attention(const Call& call, const Reason&... reason) {
  fail<E>(attention_subject(call), ": ", reason...);
}

void check_key_lengths(const Call& call, const Value& k, const Value& v) {
  if (k.is_ragged() && v.is_ragged()) {
    if (k.segments->identity == v.segments->identity) return;
    const Untraced untraced;  // Comparing segments runs ops.
    return check_same_lengths(attention_subject(call) + ", in k and v", k.segments, v.segments);
  }
  const std::int64_t length = (k.is_ragged() ? v : k).shape[1];
  const Value& other = k.is_ragged() ? k : v;
  bool differs = !other.is_ragged() && differ(other.shape[1], length);
  if (other.is_ragged() && length != kUnknown && other.shape[0] > 0) {
    differs = differ(other.segments->total, other.shape[0] * length) ||
              differ(other.segments->max_length, length);
  }
  if (differs) refuse_attention(call, "k and v need equal lengths in every segment.");
}

void check_attention_limits(const Call& call, const Value& x, std::int64_t heads) {
  const Segmentation rows = segmentation_of(x);
  if (x.shape.back() != kUnknown && (x.shape.back() < 1 || x.shape.back() > kMaxHeadWidth)) {
    refuse_attention(call, "a head must have 1 to ", kMaxHeadWidth, " elements, got ",
                     x.shape.back(), ".");
  }
  if (rows.max_length() > kMaxAttentionLength) {
    refuse_attention(call, "a segment may have at most ", kMaxAttentionLength, " rows.");
  }
  if (rows.count > kMaxAttentionRows ||
      rows.total() > kMaxAttentionRows / std::max<std::int64_t>(heads, 1)) {
    refuse_attention(call, "the segments, and the rows times the heads, may each number at most ",
                     kMaxAttentionRows, ". Split the batch.");
  }
}

// The output and the logsumexp.
std::vector<Value> attended_specs(const Call& call) {
  const Value& q = call.input(kQueries);
  Dims shape = q.shape;
  shape.back() = call.input(kValueRows).shape.back();
  std::vector<Value> specs;
  specs.reserve(2);
  specs.push_back(spec(shape, q.dtype, q.device, q.segments));
  shape.erase(shape.size() - 1);
  specs.push_back(spec(std::move(shape), compute_type(q.dtype), q.device, q.segments));
  return specs;
}

// A saved result or a cotangent may come from the user, and the kernels trust its size.
void check_pullback(const Call& call) {
  const std::vector<Value> specs = attended_specs(call);
  for (int i = 0; i < kPullbackInputs; ++i) {
    const Value& given = *call.inputs[call.inputs.size() - kPullbackInputs + i];
    const Value& wanted = specs[i % 2];
    if (given.form == Form::scalar) continue;
    if (given.dtype != wanted.dtype ||
        !std::ranges::equal(given.shape, wanted.shape, std::not_fn(differ))) {
      refuse_attention(call, "the backward pass needs ", wanted.dtype, " of shape ",
                       format_shape(wanted.shape), ", got ", given.dtype, " of shape ",
                       format_shape(given.shape), ".");
    }
    if (given.is_ragged()) check_same_lengths(kAttentionName, given.segments, wanted.segments);
  }
}

BoundFormula formula_of(const Call& call) {
  return {call.attrs.as<AttentionAttrs>().formula, std::span(call.inputs).subspan(kFirstOperand)};
}

AttentionProblem problem_of(const Call& call, const BoundFormula& formula) {
  return {.q = call.input(kQueries),
          .k = call.input(kKeys),
          .v = call.input(kValueRows),
          .scale = std::bit_cast<double>(call.input(kScale).bits),
          .left = static_cast<std::int64_t>(call.input(kLeft).bits),
          .right = static_cast<std::int64_t>(call.input(kRight).bits),
          .score = formula.program()};
}

}  // namespace

void check_attention(const Call& call) {
  const Value& q = call.input(kQueries);
  const Value& k = call.input(kKeys);
  const Value& v = call.input(kValueRows);
  common_device(kAttentionName, call.inputs);
  if (!is_float(q.dtype) || k.dtype != q.dtype || v.dtype != q.dtype) {
    refuse_attention<TypeError>(call, "they need one float dtype, got ", q.dtype, ", ", k.dtype,
                                " and ", v.dtype, ".");
  }
  for (const Value* x : {&q, &k, &v}) {
    if (x->rank() == 3 || x->rank() == 4) continue;
    refuse_attention(call,
                     "each must be (B, rows, heads, width), or (B, rows, width) for one head.");
  }
  if (differ(q.shape[0], k.shape[0]) || differ(q.shape[0], v.shape[0]) ||
      differ(k.shape[0], v.shape[0])) {
    refuse_attention(call, "they need the same number of segments.");
  }
  if (differ(q.shape.back(), k.shape.back())) {
    refuse_attention(call, "q and k need the same last size.");
  }
  const std::int64_t heads = heads_of(q);
  const std::int64_t groups = heads_of(k);
  if (differ(groups, heads_of(v))) refuse_attention(call, "k and v need the same number of heads.");
  if (heads == 0 || groups == 0) refuse_attention(call, "each needs at least one head.");
  if (heads != kUnknown && groups != kUnknown && heads % groups != 0) {
    refuse_attention(call, "the ", groups, " heads of k and v must divide the ", heads, " of q.");
  }
  for (const Value* x : {&q, &k, &v}) check_attention_limits(call, *x, heads);
  check_key_lengths(call, k, v);
}

constexpr Primitive kAttention{
    .name = kAttentionName,
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          check_attention(call);
          return tuple_value(attended_specs(call));
        },
    .run =
        [](const Call& call, Value& tuple) {
          std::vector<Value> results = *tuple.results;
          launch_attention(problem_of(call, formula_of(call)), results);
          tuple = tuple_value(std::move(results));
        },
    .is_worth_saving = true,
};

constexpr Primitive kAttentionGradients{
    .name = "attention_gradients",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          check_attention(call);
          check_pullback(call);
          const auto like = [&call](int i) {
            return spec_like(call.input(i), call.input(i).dtype);
          };
          return tuple_value({like(kQueries), like(kKeys), like(kValueRows)});
        },
    .run =
        [](const Call& call, Value& tuple) {
          const auto last = std::span(call.inputs).last(kPullbackInputs);
          const Value* of_logsumexp = last[3]->form == Form::scalar ? nullptr : last[3].get();
          std::vector<Value> results = *tuple.results;
          launch_attention_gradients(problem_of(call, formula_of(call)),
                                     {*last[0], *last[1], *last[2], of_logsumexp}, results);
          tuple = tuple_value(std::move(results));
        },
};

}  // namespace serrate::detail
