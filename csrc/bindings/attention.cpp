// Attention, and what its gradient rules call.
#include <pybind11/stl.h>

#include "bindings/leaves.hpp"
#include "core/message.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/index_math.hpp"

namespace serrate::python {
namespace {

using detail::kAttentionName;

Window to_window(py::handle given) {
  if (given.is_none()) return {};
  const auto is_bound = [](py::handle each) {
    return each.is_none() || (PyIndex_Check(each.ptr()) != 0 && !PyBool_Check(each.ptr()));
  };
  if (!is_list(given) || py::len(given) != 2 || !is_bound(given[py::int_(0)]) ||
      !is_bound(given[py::int_(1)])) {
    detail::fail<TypeError>(kAttentionName, ": window must be (left, right), each an int or None ",
                            "for no bound, got ", py::repr(given).cast<std::string>(), ".");
  }
  return {maybe(to_integer, kAttentionName, given[py::int_(0)]),
          maybe(to_integer, kAttentionName, given[py::int_(1)])};
}

bool to_causal(py::handle given) {
  try {
    return given.cast<bool>();
  } catch (const py::cast_error&) {
    refuse(kAttentionName, "a bool for causal (for a mask of your own, use score)", given);
  }
}

double to_real(py::handle given, Name wanted) {
  if (const auto scalar = try_scalar(given)) return scalar->real();
  refuse(kAttentionName, wanted, given);
}

Operand to_dropout_seed(py::handle given) {
  if (PyLong_Check(given.ptr()) && (given < py::int_(INT64_MIN) || given > py::int_(UINT64_MAX))) {
    detail::fail<ValueError>(kAttentionName, ": seed must fit in 64 bits, got ",
                             py::repr(given).cast<std::string>(), ".");
  }
  return to_operand(kAttentionName, given);
}

// Another library that is given a traced array fails in words that do not mention the score.
py::object call_score(py::handle function, const py::tuple& pair) {
  try {
    return function(*pair);
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    const std::string cause = py::str(error.value());
    if (cause.starts_with(kAttentionName)) throw;
    const std::string text = detail::message(
        kAttentionName, ": score failed. It is traced, so its tables must be serrate tensors, as ",
        "from sr.asarray(t), and its ops serrate's, such as sr.tanh. The cause: ", cause);
    py::raise_from(error, helper("serrate", "TraceError").ptr(), text.c_str());
    throw py::error_already_set();
  }
}

// `function` must outlive the result, which is called without the GIL.
Score to_score(py::handle function) {
  if (PyCallable_Check(function.ptr()) == 0) {
    refuse(kAttentionName, "a function score(s, h, i, j)", function);
  }
  return [function](const Array& s, const Array& h, const Array& i, const Array& j) {
    const py::gil_scoped_acquire gil;
    const py::object returned =
        call_score(function, py::make_tuple(wrap(s), wrap(h), wrap(i), wrap(j)));
    const std::optional<Operand> score = try_operand(returned);
    if (!score) refuse(kAttentionName, "score to return an array or a number", returned);
    if (const Array* array = score->array()) return *array;
    const bool is_bool = score->scalar()->kind() == Scalar::Kind::boolean;
    return full_like(s, *score->scalar(), is_bool ? DType::boolean : s.dtype());
  };
}

py::object attend(py::handle q, py::handle k, py::handle v, py::handle scale, py::handle causal,
                  py::handle window, py::handle score, py::handle dropout, py::handle seed,
                  bool return_logsumexp) {
  AttentionOptions options{.causal = to_causal(causal),
                           .window = to_window(window),
                           .dropout = to_real(dropout, "a number for dropout")};
  if (!scale.is_none()) {
    options.scale = to_real(scale, "a number for scale (to scale by a tensor, use score)");
  }
  if (!score.is_none()) options.score = to_score(score);
  if (!seed.is_none()) options.seed = to_dropout_seed(seed);
  const std::array operands = {to_array(kAttentionName, q), to_array(kAttentionName, k),
                               to_array(kAttentionName, v)};
  const auto [out, logsumexp] = without_gil(
      [&] { return attention_with_logsumexp(operands[0], operands[1], operands[2], options); });
  return return_logsumexp ? py::make_tuple(wrap(out), wrap(logsumexp)) : wrap(out);
}

py::list leaves_of_inputs(const detail::Inputs& values) {
  return leaves_of({values.begin(), values.end()});
}

// `slope(function, x)` is the derivative of an elementwise function.
py::list pull_attention(const detail::Graph& tape, int index, const py::list& pullback,
                        py::handle slope) {
  const detail::Node& node = tape.nodes.at(index);
  const detail::Inputs inputs = inputs_of(node, tape.examples);
  detail::Inputs given;
  for (const py::handle each : pullback) {
    given.push_back(each.is_none() ? detail::integer(0) : value_of_leaf(each));
  }
  const auto differentiate = [slope](const auto& function, const Array& x) {
    const py::gil_scoped_acquire gil;
    const py::cpp_function wrapped([&function](const Array& s) { return wrap(function(s)); });
    return to_array(kAttentionName, slope(wrapped, wrap(x)));
  };
  return leaves_of_inputs(without_gil([&] {
    return detail::attention_gradients({*node.op, inputs, node.attrs}, given, differentiate);
  }));
}

// For either pass's node, with these for its first inputs. A number stands for the tape's scalar.
py::list attend_by_pairs(const detail::Graph& tape, int index, const py::list& given) {
  const detail::Node& node = tape.nodes.at(index);
  detail::Inputs inputs;
  for (const py::handle each : given) {
    inputs.push_back(is_leaf(each) ? value_of_leaf(each)
                                   : tape.examples[node.inputs[inputs.size()]]);
  }
  return leaves_of_inputs(without_gil(
      [&] { return detail::attention_by_pairs({detail::kAttention, inputs, node.attrs}); }));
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
  recording.def("attention_gradients", pull_attention, "tape"_a, "index"_a, "pullback"_a,
                "slope"_a);
  recording.def("attention_by_pairs", attend_by_pairs, "tape"_a, "index"_a, "inputs"_a);
}

}  // namespace serrate::python
