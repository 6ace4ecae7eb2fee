// Finding elements.
#include "bindings/convert.hpp"
#include "ops/unique.hpp"

namespace serrate::python {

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
        const Tensor sorted = to_tensor(kOp, both[0]);
        std::optional<Array> order;
        if (!sorter.is_none()) order = to_ids(kOp, sorter, sorted.device());
        return run(searchsorted, sorted, to_operand(kOp, both[1]), to_side(kOp, side), order);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "side"_a = "left", none("sorter"),
      "Where each of x2 would go in the sorted vector x1: on that side of any that equal it.");
  define(
      module, "isin",
      [](py::handle x1, py::handle x2, bool invert) {
        const py::tuple both = Meeting("isin", Use::compare, py::make_tuple(x1, x2)).operands;
        return run(isin, to_operand("isin", both[0]), to_operand("isin", both[1]), invert);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "invert"_a = false,
      "Whether each element of x1 equals any of x2, or with `invert` none.\n\n"
      "A Ragged x2 is searched segment by segment: the result's item i is isin(x1[i], x2[i]).");
  def_with_signature(
      module, "unique_values",
      [](py::handle x) { return run(unique_values, to_tensor("unique_values", x)); }, "x"_a,
      py::pos_only(), "The distinct elements, rising. Every NaN is a value of its own.");
  module.def("_unique_counts", [](py::handle given) {
    const Tensor x = to_tensor("unique_counts", given);
    return run_for_tuple([&] { return detail::unique_counts(x); });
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
