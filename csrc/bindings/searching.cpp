// Finding and ranking elements.
#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

Ties to_ties(py::handle given) {
  const auto name = py::str(given).cast<std::string>();
  if (name == "average") return Ties::average;
  if (name == "min") return Ties::min;
  if (name == "dense") return Ties::dense;
  if (name == "ordinal") return Ties::ordinal;
  detail::fail<ValueError>("rank: ties must be 'average', 'min', 'dense' or 'ordinal', got '", name,
                           "'.");
}

}  // namespace

void bind_searching(py::module_& module) {
  define(
      module, "count_nonzero",
      [](py::handle x, py::handle axis, bool keepdims) {
        constexpr Name kOp = "count_nonzero";
        return run(count_nonzero, to_array(kOp, x), to_axes(kOp, axis), keepdims);
      },
      "x"_a, py::pos_only(), none("axis"), py::kw_only(), "keepdims"_a = false,
      "How many elements are not zero along `axis`, by default all axes.");
  def_with_signature(
      module, "nonzero",
      [](py::handle given) {
        const Tensor x = to_tensor("nonzero", given);
        return run_for_tuple([&] { return nonzero(x); });
      },
      "x"_a, py::pos_only(), "For each axis, the index of every element that is not zero.");
  define(
      module, "searchsorted",
      [](py::handle x1, py::handle x2, py::handle side, py::handle sorter) {
        constexpr Name kOp = "searchsorted";
        const py::tuple both = Meeting(kOp, Use::compare, py::make_tuple(x1, x2)).operands;
        const Array sorted = to_array(kOp, both[0]);
        std::optional<Array> order;
        if (!sorter.is_none()) order = to_ids(kOp, sorter, sorted.device());
        return run(searchsorted, sorted, to_operand(kOp, both[1]), to_side(kOp, side), order);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "side"_a = "left", none("sorter"),
      "Where each of x2 would go in the sorted vector x1: on that side of any that equal it.\n\n"
      "A Ragged x1 is searched segment by segment: item i is searchsorted(x1[i], x2[i]).");
  define(
      module, "isin",
      [](py::handle x1, py::handle x2, bool invert) {
        const py::tuple both = Meeting("isin", Use::compare, py::make_tuple(x1, x2)).operands;
        return run(isin, to_operand("isin", both[0]), to_operand("isin", both[1]), invert);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "invert"_a = false,
      "Whether each element of x1 equals any of x2, or with `invert` none.\n\n"
      "A Ragged x2 is searched segment by segment: the result's item i is isin(x1[i], x2[i]).");
  define(
      module, "rank",
      [](py::handle x, py::handle axis, bool descending, py::handle ties) {
        return run(rank, to_array("rank", x),
                   RankOptions{to_integer("rank", axis), descending, to_ties(ties)});
      },
      "x"_a, py::pos_only(), py::kw_only(), "axis"_a = -1, "descending"_a = false,
      "ties"_a = "average",
      R"doc(Each element's place in sorted order along an axis, from 1. NaN ties with NaN, as the largest.

Equal elements get the "average" of their places (float64), the "min", consecutive ranks for each
value ("dense"), or each its own place ("ordinal"). Those three are int64.

>>> sr.rank(sr.ragged([[7, 3, 7], [5]]), axis=1).tolist()
[[2.5, 1.0, 2.5], [1.0]])doc");
  def_with_signature(
      module, "unique_values",
      [](py::handle given, py::handle axis) {
        const Array x = to_array("unique_values", given);
        const auto chosen = maybe(to_integer, "unique_values", axis);
        return run([&] { return detail::typed_as(unique_values(x, chosen), x); });
      },
      "x"_a, py::pos_only(), py::kw_only(), none("axis"),
      R"doc(The distinct elements, rising. Every NaN is a value of its own.

With axis=1, a Ragged of shape (B, None) gives those of each segment.

>>> sr.unique_values(sr.ragged([[7, 3, 7], [5]]), axis=1).tolist()
[[3, 7], [5]])doc");
  module.def("_unique_counts", [](py::handle given, py::handle axis) {
    const Array x = to_array("unique_counts", given);
    const auto chosen = maybe(to_integer, "unique_counts", axis);
    return run_for_tuple([&] {
      const UniqueCounts<Array> both = unique_counts(x, chosen);
      return std::array{detail::typed_as(both.values, x), both.counts};
    });
  });
  module.def("_unique", [](const std::string& op, py::handle given) {
    const Tensor x = to_tensor(op, given);
    return run_for_tuple([&] {
      const Unique<Tensor> all = unique_all(x);
      return std::array{all.values, all.indices, all.inverse_indices, all.counts};
    });
  });
}

}  // namespace serrate::python
