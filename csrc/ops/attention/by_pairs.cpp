// Attention in ordinary ops, on a batch that has a segment for each query and a row for each key
// that it sees. It stores every score, but has all the derivatives that those ops have.
#include <limits>

#include "ops/adjoints.hpp"
#include "ops/attention/formula.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

// As (B, rows, heads, width), in the compute type.
Array with_heads(const ValuePtr& operand) {
  const Array x = converted(Array(operand), compute_type(operand->dtype));
  return x.ndim() == 4 ? x : insert_axes(x, only(2));
}

// The pairs of a query and a key inside the window. Its arrays are (queries, None).
class VisiblePairs {
 public:
  explicit VisiblePairs(const Call& call)
      : queries(Array(call.inputs[kQueries]), 1),
        keys_(Array(call.inputs[kKeys]), 1),
        aligned_(queries.position + (keys_.length - queries.length)),
        first_(maximum(aligned_ - Array(call.inputs[kLeft]), 0)),
        end_(minimum(aligned_ + Array(call.inputs[kRight]) + 1, keys_.length)),
        rows(blank_rows(Segments::from_lengths(for_each_query(maximum(end_ - first_, 0))))) {}

  // Of what broadcasts to (B, queries).
  Array spread(const Array& x) const {
    return broadcast_like(insert_axes(for_each_query(x), only(1)), rows);
  }
  Array key() const { return spread(first_) + positions_along(rows, kRaggedAxis); }
  Array key_row() const { return spread(keys_.start) + key(); }

  const AxisLayout queries;

 private:
  Tensor for_each_query(const Array& x) const { return as_vector(broadcast_like(x, queries.rows)); }

  AxisLayout keys_;
  Array aligned_;
  Array first_;
  Array end_;

 public:
  const Array rows;
};

Pair pair_of_arrays(const Array& scores, const Array& head, const VisiblePairs& pairs,
                    const ValuePtr& seeds) {
  const auto like_scores = [&](const Array& x) { return broadcast_like(x, scores); };
  const auto of_rows = [&](const Array& x) { return like_scores(insert_axes(x, only(2))); };
  Pair pair = {.score = scores,
               .head = like_scores(converted(head, DType::int32)),
               .query = of_rows(converted(pairs.spread(pairs.queries.position), DType::int32)),
               .key = of_rows(converted(pairs.key(), DType::int32))};
  if (seeds) pair.seed = of_rows(pairs.spread(insert_axes(Array(seeds), only(1))));
  return pair;
}

}  // namespace

Inputs attention_by_pairs(const Call& call) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const Array q = with_heads(call.inputs[kQueries]);
  const Array k = with_heads(call.inputs[kKeys]);
  const Array v = with_heads(call.inputs[kValueRows]);
  const VisiblePairs pairs(call);
  const Array query_rows = flat_index(pairs.queries.rows);

  const Array head = flat_index(blank_axes(q, 2, 3));
  const Array heads = size_along(q, only(2));
  const Array groups = size_along(k, only(2));
  // Both gathers pick a head's vector, so that they share a step and neither is stored.
  const Array query_heads = insert_axes(pairs.spread(query_rows), only(2)) * heads + head;
  const Array key_heads =
      insert_axes(pairs.key_row(), only(2)) * groups + floor_divide(head * groups, heads);
  const Array products =
      gather(q, query_heads, 3, Coverage::any) * gather(k, key_heads, 3, Coverage::any);
  // As an array: a gradient rule would fix a scalar's value, and the default follows the width.
  const Array scale = broadcast_like(Array(call.inputs[kScale]), blank_axes(q, 0, 0));
  Array scores = sum(products, {.axis = 3}) * converted(scale, q.dtype());

  PairResults results;
  if (const Formula* formula = call.attrs.as<AttentionAttrs>().formula) {
    Inputs operands;
    for (const ValuePtr& operand : std::span(call.inputs).subspan(kFirstOperand)) {
      // Each pair's share of a table's gradient would underflow in a half type.
      const bool widens = operand->form != Form::scalar && is_half(operand->dtype);
      operands.push_back(widens ? value_of(converted(Array(operand), DType::float32)) : operand);
    }
    const ValuePtr seeds = formula->dropout >= 0 ? operands[0] : nullptr;
    results = evaluate(*formula, pair_of_arrays(scores, head, pairs, seeds), operands);
    scores = results.score.value_or(scores);
  }
  const Array is_seen = not_equal(scores, kHidden);
  Array weights = softmax(scores, 1, is_seen);
  if (results.dropout) weights = weights * *results.dropout;
  const Array weighted = insert_axes(weights, only(3)) * gather(v, key_heads, 3, Coverage::any);

  const auto like_q = [&](const Array& x) {
    const Array batch = gather(x, query_rows, 1, Coverage::complete);
    return value_of(call.input(kQueries).rank() == 4 ? batch : remove_axes(batch, only(2)));
  };
  return {like_q(sum(weighted, {.axis = 1})),
          like_q(logsumexp(scores, {.axis = 1, .where = is_seen}))};
}

}  // namespace serrate::detail
