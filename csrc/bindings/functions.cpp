// Reductions, creation and rearranging.
#include <random>

#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

using Reduce = Array (*)(const Array&, const ReduceOptions&);

constexpr const char* kAboutReductions = R"doc( along `axis`, by default all axes.

Along a Ragged's axis 1, each segment gives one result. What the bool mask `where` leaves out counts
as absent. `empty` is the result where nothing is left.)doc";

constexpr const char* kAboutPlaces = " By default that is -(length + 1), which is no valid index.";

constexpr const char* kExampleOfMean = R"doc(

>>> r = sr.ragged([[1.0, 3.0, -9.0], [-1.0], []])
>>> sr.mean(r, axis=1, where=r > 0, empty=0).tolist()
[2.0, 0.0, 0.0])doc";

ReduceOptions reduce_options(Name op, py::handle axis, bool keepdims, py::handle where,
                             py::handle empty) {
  return {to_axes(op, axis), keepdims, maybe(to_array, op, where), maybe(to_scalar, op, empty)};
}

void bind_reductions(py::module_& module, py::handle array) {
  const auto bind = [&](const char* name, const auto& function, const char* what, const char* more,
                        const auto&... extra) {
    const std::string doc = std::string(what) + kAboutReductions + more;
    define(module, name, function, "x"_a, py::pos_only(), none("axis"), py::kw_only(),
           "keepdims"_a = false, none("where"), none("empty"), extra..., doc.c_str());
    add_as_method(module, name, array);
  };
  const auto plain = [&](const char* op, Reduce reduce, const char* what, const char* more = "") {
    const auto function = [op, reduce](py::handle x, py::handle axis, bool keepdims,
                                       py::handle where, py::handle empty) {
      return run(reduce, to_array(op, x), reduce_options(op, axis, keepdims, where, empty));
    };
    bind(op, function, what, more);
  };
  const auto typed = [&](const char* op, Reduce reduce, const char* what, const char* more = "") {
    const auto function = [op, reduce](py::handle x, py::handle axis, bool keepdims,
                                       py::handle where, py::handle empty, py::handle dtype) {
      ReduceOptions options = reduce_options(op, axis, keepdims, where, empty);
      options.dtype = maybe(to_dtype, op, dtype);
      return run(reduce, to_array_for(op, x, options.dtype), options);
    };
    bind(op, function, what, more, none("dtype"));
  };
  const auto spread = [&](const char* op, Reduce reduce, const char* what) {
    const auto function = [op, reduce](py::handle x, py::handle axis, bool keepdims,
                                       py::handle where, py::handle empty, py::handle dtype,
                                       py::handle correction) {
      ReduceOptions options = reduce_options(op, axis, keepdims, where, empty);
      options.dtype = maybe(to_dtype, op, dtype);
      options.correction = to_scalar(op, correction).real();
      return run(reduce, to_array_for(op, x, options.dtype), options);
    };
    bind(op, function, what, "", none("dtype"), "correction"_a = 0.0);
  };
  typed("sum", sum, "The sum");
  typed("prod", prod, "The product");
  typed("mean", mean, "The mean", kExampleOfMean);
  spread("var", var, "The variance");
  spread("std", serrate::std, "The standard deviation");
  plain("max", max, "The largest element, or NaN if there is one,");
  plain("min", min, "The smallest element, or NaN if there is one,");
  plain("logsumexp", logsumexp, "log(sum(exp(x))), without overflow,");
  plain("any", any, "Whether any element is true");
  plain("all", all, "Whether all elements are true");
  plain("argmax", argmax, "The place of the first NaN, else of the first largest element,",
        kAboutPlaces);
  plain("argmin", argmin, "The place of the first NaN, else of the first smallest element,",
        kAboutPlaces);

  // Each element's place along a set of axes, as argmin counts it.
  module.def("_positions_along", [](const Array& like, std::int64_t axes) {
    return run([&] { return detail::positions_along(like, axes); });
  });

  const auto normalizing = [&](const char* op, decltype(&softmax) normalize, const char* doc) {
    const auto function = [op, normalize](py::handle x, py::handle axis, py::handle where) {
      return run(normalize, to_array(op, x), to_axes(op, axis), maybe(to_array, op, where));
    };
    define(module, op, function, "x"_a, "axis"_a = -1, py::kw_only(), none("where"), doc);
  };
  normalizing("softmax", softmax,
              R"doc(exp(x), scaled to add up to 1. What `where` leaves out gets 0.

>>> sr.softmax(sr.ragged([[3.0, 3.0], [], [7.0]]), axis=1).tolist()
[[0.5, 0.5], [], [1.0]])doc");
  normalizing("log_softmax", log_softmax, "log(softmax(x)). What `where` leaves out gets -inf.");
}

DType dtype_or_float32(Name op, py::handle dtype) {
  return maybe(to_dtype, op, dtype).value_or(DType::float32);
}

Device device_or_cpu(Name op, py::handle device) {
  return maybe(to_device, op, device).value_or(Device{});
}

py::object filled_like(Name op, py::handle x, Scalar value, py::handle dtype, py::handle device) {
  return run(full_like, to_array(op, x), value, maybe(to_dtype, op, dtype),
             maybe(to_device, op, device));
}

std::uint64_t seed_from(py::handle seed) {
  if (!seed.is_none()) {
    if (PyIndex_Check(seed.ptr()) == 0) refuse("randn", "an int as the seed", seed);
    const py::object bits = helper("operator", "index")(seed) & py::int_(~std::uint64_t{0});
    return bits.cast<std::uint64_t>();
  }
  if (detail::is_tracing()) {
    detail::fail<TraceError>("randn: a fused function would repeat one draw. Pass seed=.");
  }
  std::random_device entropy;
  return (std::uint64_t{entropy()} << 32U) | entropy();
}

void bind_creation(py::module_& module) {
  const auto bind = [&module](const char* name, const auto& function, const char* doc,
                              const auto&... arguments) {
    define(module, name, function, arguments..., none("dtype"), none("device"), doc);
  };
  const auto shaped = [&](const char* op, decltype(&zeros) make, const char* doc) {
    const auto function = [op, make](py::handle shape, py::handle dtype, py::handle device) {
      return run(make, to_integers(op, shape), dtype_or_float32(op, dtype),
                 device_or_cpu(op, device));
    };
    bind(op, function, doc, "shape"_a, py::kw_only());
  };
  const auto like = [&](const char* op, int value, const char* doc) {
    const auto function = [op, value](py::handle x, py::handle dtype, py::handle device) {
      return filled_like(op, x, value, dtype, device);
    };
    bind(op, function, doc, "x"_a, py::pos_only(), py::kw_only());
  };
  shaped("empty", empty, "A tensor whose elements are not set.");
  shaped("zeros", zeros, "A tensor of zeros.");
  shaped("ones", ones, "A tensor of ones.");
  like("empty_like", 0, "An array shaped like x, whose elements may be anything.");
  like("zeros_like", 0, "Zeros, shaped like x.");
  like("ones_like", 1, "Ones, shaped like x.");
  bind(
      "full",
      [](py::handle shape, py::handle value, py::handle dtype, py::handle device) {
        return run(full, to_integers("full", shape), to_scalar("full", value),
                   maybe(to_dtype, "full", dtype), device_or_cpu("full", device));
      },
      "A tensor with one value everywhere.", "shape"_a, "fill_value"_a, py::kw_only());
  bind(
      "full_like",
      [](py::handle x, py::handle value, py::handle dtype, py::handle device) {
        return filled_like("full_like", x, to_scalar("full_like", value), dtype, device);
      },
      "One value, shaped like x.", "x"_a, py::pos_only(), "fill_value"_a, py::kw_only());
  bind(
      "arange",
      [](py::handle start, py::handle stop, py::handle step, py::handle dtype, py::handle device) {
        constexpr Name kOp = "arange";
        const Scalar first = to_scalar(kOp, start);
        return run(arange, stop.is_none() ? Scalar(0) : first,
                   maybe(to_scalar, kOp, stop).value_or(first), to_scalar(kOp, step),
                   maybe(to_dtype, kOp, dtype), device_or_cpu(kOp, device));
      },
      "start, start + step, ..., up to but not including stop.", "start"_a, py::pos_only(),
      none("stop"), "step"_a = 1, py::kw_only());
  define(
      module, "linspace",
      [](py::handle start, py::handle stop, py::handle num, py::handle dtype, py::handle device,
         bool endpoint) {
        constexpr Name kOp = "linspace";
        const std::array ends = {to_scalar(kOp, start).real(), to_scalar(kOp, stop).real()};
        for (const double end : ends) {
          const bool is_far_from_zero = std::abs(ends[1] - ends[0]) < std::abs(end) / 2;
          if (dtype.is_none() && is_far_from_zero) detail::check_default_float(kOp, end);
        }
        return run(
            linspace, ends[0], ends[1], to_integer(kOp, num),
            LinspaceOptions{dtype_or_float32(kOp, dtype), device_or_cpu(kOp, device), endpoint});
      },
      "start"_a, "stop"_a, py::pos_only(), "num"_a, py::kw_only(), none("dtype"), none("device"),
      "endpoint"_a = true, "`num` evenly spaced numbers from start to stop.");
  bind(
      "eye",
      [](py::handle rows, py::handle columns, py::handle k, py::handle dtype, py::handle device) {
        return run(eye, to_integer("eye", rows),
                   to_integer("eye", columns.is_none() ? rows : columns), to_integer("eye", k),
                   dtype_or_float32("eye", dtype), device_or_cpu("eye", device));
      },
      "A matrix with ones on the k-th diagonal.", "n_rows"_a, none("n_cols"), py::pos_only(),
      py::kw_only(), "k"_a = 0);
  bind(
      "randn",
      [](py::handle shape, py::handle seed, py::handle dtype, py::handle device) {
        return run(randn, to_integers("randn", shape), seed_from(seed),
                   dtype_or_float32("randn", dtype), device_or_cpu("randn", device));
      },
      "Standard normal numbers. One seed gives the same ones, up to rounding, on every device.",
      "shape"_a, py::kw_only(), none("seed"));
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

void bind_rearranging(py::module_& module, Classes& classes) {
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

  const auto triangle = [&](const char* op, decltype(&triu) keep, const char* doc) {
    const auto function = [op, keep](py::handle x, py::handle k) {
      return run(keep, to_array(op, x), to_integer(op, k));
    };
    define(module, op, function, "x"_a, py::pos_only(), "k"_a = 0, doc);
  };
  triangle("triu", triu, "x with zeros below the k-th diagonal of its last two axes.");
  triangle("tril", tril, "x with zeros above the k-th diagonal of its last two axes.");

  define(
      module, "flip",
      [](py::handle x, py::handle axis) {
        return run(flip, to_array("flip", x), to_axes("flip", axis));
      },
      "x"_a, py::pos_only(), none("axis"), "A copy with these axes, by default all, reversed.");
  module.def(
      "broadcast_to",
      [](py::handle x, py::handle shape) {
        return run(broadcast_to, to_tensor("broadcast_to", x), to_integers("broadcast_to", shape));
      },
      "x"_a, py::pos_only(), "shape"_a, "A read-only view of x, repeated to this shape.");
  define(
      module, "reshape",
      [](py::handle x, py::handle shape, const py::object& copy) {
        return run(reshape, to_tensor("reshape", x), to_integers("reshape", shape),
                   copy.is_none() ? std::nullopt : std::optional<bool>(py::bool_(copy)));
      },
      "x"_a, py::pos_only(), "shape"_a, py::kw_only(), none("copy"),
      "The same elements in another shape, as a view where it can be. One size may be -1.");
  add_as_method(module, "reshape", classes.tensor);
  define(module, "astype", cast, "x"_a, "dtype"_a, py::pos_only(), py::kw_only(), "copy"_a = true,
         none("device"),
         "x in another dtype. Floats truncate and saturate to integers; integers wrap.");
  add_as_method(module, "astype", classes.array);
  module.def("_copy", [](py::handle x) { return run(copy, to_array("copy", x)); });
}

}  // namespace

void bind_functions(py::module_& module, Classes& classes) {
  bind_reductions(module, classes.array);
  bind_creation(module);
  bind_rearranging(module, classes);
}

}  // namespace serrate::python
