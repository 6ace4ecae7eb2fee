// Views, casts, and copies that rearrange or repeat elements.
#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "core/scalar.hpp"

namespace serrate::python {
namespace {

std::vector<Tensor> to_tensors(Name op, const py::args& given) {
  std::vector<Tensor> tensors;
  for (const py::handle each : given) tensors.push_back(to_tensor(op, each));
  return tensors;
}

py::tuple grid_of(const py::args& given, py::handle indexing) {
  const bool cartesian = indexing.equal(py::str("xy"));
  if (!cartesian && !indexing.equal(py::str("ij"))) {
    detail::fail<ValueError>("meshgrid: indexing must be 'xy' or 'ij', got ",
                             py::repr(indexing).cast<std::string>(), ".");
  }
  const std::vector<Tensor> vectors = to_tensors("meshgrid", given);
  return run_for_tuple([&] { return meshgrid(vectors, cartesian); });
}

Shape to_new_shape(const Array& x, py::handle given) {
  py::list sizes;
  if (is_list(given)) sizes.attr("extend")(given);
  const bool keeps_axis = sizes.size() >= 2 && sizes[1].is_none();
  if (!x.is_ragged()) {
    if (!keeps_axis || x.ndim() < 2) return to_integers("reshape", given);
    sizes[1] = x.size(1);
    Shape shape = to_integers("reshape", sizes);
    if (shape[0] == -1) shape[0] = x.size(0);
    return shape;
  }
  for (int axis = 1; axis <= x.ragged_axes(); ++axis) {
    if (axis >= std::ssize(sizes) || !sizes[axis].is_none()) {
      std::string start = "(-1";
      for (int each = 0; each < x.ragged_axes(); ++each) start += ", None";
      detail::fail<ValueError>("reshape: only the rows of a Ragged can change, so its shape must ",
                               "start with ", start, "), got ", py::repr(given).cast<std::string>(),
                               ". To join the segments, call merge_axes or reshape x.flat_values.");
    }
    sizes[axis] = kRagged;
  }
  return to_integers("reshape", sizes);
}

// A number takes the dtype and device of `x`.
std::optional<Array> to_end(py::handle given, const Array& x) {
  if (given.is_none()) return {};
  const Operand end = to_operand("diff", given);
  if (end.array() != nullptr) return *end.array();
  return full({}, *end.scalar(), detail::result_type(x.dtype(), *end.scalar()), x.device());
}

py::object cast(py::handle given, py::handle dtype, bool always_copy, py::handle device) {
  const DType wanted = to_dtype("astype", dtype);
  const Array x = to_array_for("astype", given, wanted);
  const Device target = maybe(to_device, "astype", device).value_or(x.device());
  if (always_copy || wanted != x.dtype()) return run([&] { return astype(x, wanted).to(target); });
  if (target == x.device() && py::isinstance<Array>(given)) {
    return py::reinterpret_borrow<py::object>(given);
  }
  return run(&Array::to, x, target);
}

void bind_views(py::module_& module, Classes& classes) {
  const auto with_axes = [&](const char* op, decltype(&squeeze) view, const auto& argument,
                             const char* doc) {
    const auto function = [op, view](py::handle x, py::handle axes) {
      return run(view, to_array(op, x), to_integers(op, axes));
    };
    define(module, op, function, "x"_a, py::pos_only(), argument, doc);
  };
  with_axes("permute_dims", permute_dims, "axes"_a, "A view with the axes in this order.");
  with_axes("expand_dims", expand_dims, "axis"_a = 0, "A view with new axes of size 1.");
  with_axes("squeeze", squeeze, "axis"_a, "A view without these axes of size 1.");
  def_with_signature(
      module, "broadcast_to",
      [](py::handle x, py::handle shape) {
        return run(broadcast_to, to_tensor("broadcast_to", x), to_integers("broadcast_to", shape));
      },
      "x"_a, py::pos_only(), "shape"_a, "A read-only view of x, repeated to this shape.");
  define(
      module, "reshape",
      [](py::handle x, py::handle shape, const py::object& copy) {
        const Array array = to_array("reshape", x);
        return run(reshape, array, to_new_shape(array, shape),
                   copy.is_none() ? std::nullopt : std::optional<bool>(py::bool_(copy)));
      },
      "x"_a, py::pos_only(), "shape"_a, py::kw_only(), none("copy"),
      "The same elements in another shape, as a view where it can be. One size may be -1. A "
      "Ragged has its rows reshaped, by a shape such as (-1, None, heads, width). That "
      "keeps the first two axes of a Tensor too.");
  add_as_method(module, "reshape", classes.tensor);
  add_as_method(module, "reshape", classes.ragged);
  def_with_signature(
      module, "moveaxis",
      [](py::handle x, py::handle source, py::handle destination) {
        constexpr Name kOp = "moveaxis";
        return run(moveaxis, to_array(kOp, x), to_integers(kOp, source),
                   to_integers(kOp, destination));
      },
      "x"_a, "source"_a, "destination"_a, py::pos_only(),
      "A view with some axes moved, and the rest in their order.");
  def_with_signature(
      module, "matrix_transpose",
      [](py::handle x) { return run(matrix_transpose, to_array("matrix_transpose", x)); }, "x"_a,
      py::pos_only(), "A view with the last two axes swapped.");
  define(
      module, "unstack",
      [](py::handle given, py::handle axis) {
        const Array x = to_array("unstack", given);
        const std::int64_t chosen = to_integer("unstack", axis);
        return run_for_tuple([&] { return unstack(x, chosen); });
      },
      "x"_a, py::pos_only(), "axis"_a = 0, "A view of each entry along an axis.");
  module.def(
      "broadcast_arrays",
      [](const py::args& given) {
        const std::vector<Tensor> arrays = to_tensors("broadcast_arrays", given);
        return run_for_tuple([&] { return broadcast_arrays(arrays); });
      },
      "broadcast_arrays(*args)\n--\n\nRead-only views of the tensors, repeated to one shape.");
}

}  // namespace

void bind_manipulation(py::module_& module, Classes& classes) {
  bind_views(module, classes);
  define(module, "astype", cast, "x"_a, "dtype"_a, py::pos_only(), py::kw_only(), "copy"_a = true,
         none("device"),
         "x in another dtype. Floats truncate and saturate to integers; integers wrap.");
  add_as_method(module, "astype", classes.array);
  module.def("_copy", [](py::handle x) { return run(copy, to_array("copy", x)); });

  const auto triangle = [&](const char* op, decltype(&triu) keep, const char* doc) {
    const auto function = [op, keep](py::handle x, py::handle k) {
      return run(keep, to_array(op, x), to_integer(op, k));
    };
    define(module, op, function, "x"_a, py::pos_only(), "k"_a = 0, doc);
  };
  triangle("triu", triu, "x with zeros below the k-th diagonal of its last two axes.");
  triangle("tril", tril, "x with zeros above the k-th diagonal of its last two axes.");

  define(
      module, "merge_axes",
      [](py::handle r, py::handle axis) {
        return run(merge_axes, to_ragged("merge_axes", r), to_integer("merge_axes", axis));
      },
      "r"_a, "axis"_a, R"doc(A view in which `axis` and the ragged axis after it are one.

>>> sr.merge_axes(sr.ragged([[[1, 2], [3]], [[4]]], ragged_axes=2), 1).tolist()
[[1, 2, 3], [4]])doc");
  define(
      module, "flip",
      [](py::handle x, py::handle axis) {
        return run(flip, to_array("flip", x), to_axes("flip", axis));
      },
      "x"_a, py::pos_only(), none("axis"), "A copy with these axes, by default all, reversed.");
  module.def("meshgrid", grid_of, "indexing"_a = "xy",
             "meshgrid(*args, indexing='xy')\n--\n\n"
             "Copies of the vectors, each along its own axis of one grid. 'xy' swaps the first two "
             "axes of 'ij'.");
  define(
      module, "roll",
      [](py::handle x, py::handle shift, py::handle axis) {
        return run(roll, to_array("roll", x), to_integers("roll", shift), to_axes("roll", axis));
      },
      "x"_a, py::pos_only(), "shift"_a, none("axis"),
      "x shifted along axes, with what leaves one end brought back at the other.");
  define(
      module, "repeat",
      [](py::handle given, py::handle repeats, py::handle axis) {
        const Array x = to_array("repeat", given);
        const auto times = try_scalar(repeats);
        return run(repeat, x,
                   times ? Operand(*times) : Operand(to_ids("repeat", repeats, x.device())),
                   maybe(to_integer, "repeat", axis));
      },
      "x"_a, "repeats"_a, py::pos_only(), none("axis"),
      "Each entry along an axis, repeated a number of times, or as a tensor says for each.");
  def_with_signature(
      module, "tile",
      [](py::handle x, py::handle repetitions) {
        return run(tile, to_tensor("tile", x), to_integers("tile", repetitions));
      },
      "x"_a, "repetitions"_a, py::pos_only(), "The whole of x, repeated along its last axes.");
  define(
      module, "diff",
      [](py::handle given, py::handle axis, py::handle n, py::handle prepend, py::handle append) {
        const py::tuple all =
            Meeting("diff", Use::promote, py::make_tuple(given, prepend, append)).operands;
        const Array x = to_array("diff", all[0]);
        return run(diff, x,
                   DiffOptions{to_integer("diff", axis), to_integer("diff", n), to_end(all[1], x),
                               to_end(all[2], x)});
      },
      "x"_a, py::pos_only(), py::kw_only(), "axis"_a = -1, "n"_a = 1, none("prepend"),
      none("append"), "x[t + 1] - x[t] along an axis, n times over.");
}

}  // namespace serrate::python
