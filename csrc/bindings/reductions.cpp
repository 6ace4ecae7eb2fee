// Reductions and softmax.
#include "bindings/convert.hpp"
#include "core/scalar.hpp"
#include "ops/internal.hpp"
#include "ops/quantile.hpp"
#include "serrate/quantiles.hpp"

namespace serrate::python {
namespace {

using Reduce = Array (*)(const Array&, const ReduceOptions&);

constexpr const char* kAboutReductions = R"doc( along `axis`, by default all axes.

Along a Ragged's axis 1, each segment gives one result. What the bool mask `where` leaves out counts
as absent. `empty` is the result where nothing is left.)doc";

constexpr const char* kAboutIndices = " By default that is -(length + 1), which is no valid index.";

constexpr const char* kExampleOfMean = R"doc(

>>> r = sr.ragged([[1.0, 3.0, -9.0], [-1.0], []])
>>> sr.mean(r, axis=1, where=r > 0, empty=0).tolist()
[2.0, 0.0, 0.0])doc";

constexpr const char* kAboutQuantile = R"doc( By default that is NaN.

Between two elements it interpolates linearly. A NaN gives NaN, and integers give float64.

>>> sr.quantile(sr.ragged([[5.0, 1.0, 2.0], [0.0, 8.0], []]), 0.25, axis=1).tolist()
[1.5, 2.0, nan])doc";

ReduceOptions reduce_options(Name op, py::handle axis, bool keepdims, py::handle where,
                             py::handle empty) {
  return {to_axes(op, axis), keepdims, maybe(to_array, op, where), maybe(to_scalar, op, empty)};
}

}  // namespace

void bind_reductions(py::module_& module, Classes& classes) {
  const auto bind = [&](const char* name, const auto& function, const char* what, const char* more,
                        const auto&... extra) {
    const std::string doc = std::string(what) + kAboutReductions + more;
    define(module, name, function, "x"_a, py::pos_only(), none("axis"), py::kw_only(),
           "keepdims"_a = false, none("where"), none("empty"), extra..., doc.c_str());
    add_as_method(module, name, classes.array);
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
  plain("argmax", argmax, "The index of the first NaN, else of the first largest element,",
        kAboutIndices);
  plain("argmin", argmin, "The index of the first NaN, else of the first smallest element,",
        kAboutIndices);

  plain("median", median, "The quantile at 0.5");
  const auto at_quantile = [](py::handle x, py::handle q, py::handle axis, bool keepdims,
                              py::handle where, py::handle empty) {
    constexpr const char* kOp = "quantile";
    const std::optional<Scalar> fraction = try_scalar(q);
    if (!fraction) refuse(kOp, "q as one Python number from 0 to 1", q);
    return run(quantile, to_array(kOp, x), fraction->real(),
               reduce_options(kOp, axis, keepdims, where, empty));
  };
  const std::string about_quantile =
      std::string("The value at the fraction `q` of the sorted elements") + kAboutReductions +
      kAboutQuantile;
  define(module, "quantile", at_quantile, "x"_a, py::pos_only(), "q"_a, none("axis"), py::kw_only(),
         "keepdims"_a = false, none("where"), none("empty"), about_quantile.c_str());
  module.def("_quantile_weights", [](const Array& x, double q, py::handle axis, py::handle where) {
    constexpr const char* kOp = "quantile";
    return run(detail::quantile_weights, x, q,
               ReduceOptions{.axis = to_axes(kOp, axis), .where = maybe(to_array, kOp, where)});
  });

  // Each element's index along a set of axes, as argmin counts it.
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

}  // namespace serrate::python
