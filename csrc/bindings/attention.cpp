// Attention, and what its gradient rules call.
#include <pybind11/stl.h>

#include "bindings/leaves.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/index_math.hpp"

namespace serrate::python {
namespace {

using detail::kAttentionName;

Window to_window(py::handle given) {
  if (given.is_none()) return {};
  if (!is_list(given) || py::len(given) != 2) {
    refuse(kAttentionName, "a window (left, right) of ints or None", given);
  }
  return {maybe(to_integer, kAttentionName, given[py::int_(0)]),
          maybe(to_integer, kAttentionName, given[py::int_(1)])};
}

py::object attend(py::handle q, py::handle k, py::handle v, py::handle scale, bool causal,
                  py::handle window, py::handle score, py::handle dropout, py::handle seed,
                  bool return_logsumexp) {
  AttentionOptions options{.causal = causal,
                           .window = to_window(window),
                           .dropout = to_scalar(kAttentionName, dropout).real()};
  if (!scale.is_none()) options.scale = to_scalar(kAttentionName, scale).real();
  if (!score.is_none()) refuse(kAttentionName, "no score", score);
  if (!seed.is_none()) options.seed = to_operand(kAttentionName, seed);
  const std::array operands = {to_array(kAttentionName, q), to_array(kAttentionName, k),
                               to_array(kAttentionName, v)};
  const auto [out, logsumexp] = without_gil(
      [&] { return attention_with_logsumexp(operands[0], operands[1], operands[2], options); });
  return return_logsumexp ? py::make_tuple(wrap(out), wrap(logsumexp)) : wrap(out);
}

py::tuple tuple_of_leaves(const detail::Inputs& values) {
  return {leaves_of({values.begin(), values.end()})};
}

py::tuple pull_attention(const detail::Graph& tape, int index, const py::list& pullback) {
  const detail::Node& node = tape.nodes.at(index);
  const detail::Inputs inputs = inputs_of(node, tape.examples);
  detail::Inputs given;
  for (const py::handle each : pullback) {
    given.push_back(each.is_none() ? detail::integer(0) : value_of_leaf(each));
  }
  return tuple_of_leaves(without_gil(
      [&] { return detail::attention_gradients({*node.op, inputs, node.attrs}, given); }));
}

}  // namespace

void bind_attention(py::module_& module) {
  define(module, "attention", attend, "q"_a, "k"_a, "v"_a, py::kw_only(), none("scale"),
         "causal"_a = false, none("window"), none("score"), "dropout"_a = 0.0, none("seed"),
         "return_logsumexp"_a = false,
         R"doc(Each query attends to the keys of its own segment. Scores never reach memory.

`q` is (B, None, H, D), `k` is (B, None, G, D) and `v` is (B, None, G, E), where G divides H and
D and E are at most 512. Rank 3 is one head, and any of them may be dense. The result is like `q`,
with E for D. `scale` is D ** -0.5 by default.

With t = i + len(k) - len(q), `window=(left, right)` lets query i see the keys from t - left to
t + right. None is no bound, and `causal` sets `right` to 0. A query that sees no key gives zeros.

`score(s, h, i, j)` replaces the scaled score of head h, query i and key j, by elementwise ops and
lookups in the tensors that it closes over. -inf hides a key. `dropout` drops weights after the
softmax, and needs a `seed`. `return_logsumexp` gives (result, each query's logsumexp).

>>> x = sr.ragged([[[0.0], [0.0]], [[0.0]]])
>>> sr.attention(x, x, sr.ragged([[[2.0], [4.0]], [[5.0]]]), causal=True).tolist()
[[[2.0], [3.0]], [[5.0]]])doc");

  py::module_ recording = module.attr("_recording");
  recording.def("attention_gradients", pull_attention, "tape"_a, "index"_a, "pullback"_a);
}

}  // namespace serrate::python
