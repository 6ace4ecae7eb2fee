// layer_norm and rms_norm.
#include "bindings/convert.hpp"

namespace serrate::python {
namespace {

// A list takes the device of `x`, and its dtype if that is a float.
std::optional<Array> to_parameter(Name op, py::handle parameter, const Array& x) {
  if (parameter.is_none()) return {};
  if (!is_list(parameter)) return to_array(op, parameter);
  return to_arrays(op, py::make_tuple(wrap(x), parameter)).back();
}

double to_eps(Name op, py::handle eps) {
  if (const auto number = try_scalar(eps)) return number->real();
  refuse(op, "a number for eps", eps);
}

}  // namespace

void bind_norms(py::module_& module) {
  define(
      module, "layer_norm",
      [](py::handle x, py::handle weight, py::handle bias, py::handle eps) {
        constexpr Name kOp = "layer_norm";
        const Array array = to_array(kOp, x);
        return run(layer_norm, array, to_parameter(kOp, weight, array),
                   to_parameter(kOp, bias, array), to_eps(kOp, eps));
      },
      "x"_a, none("weight"), none("bias"), py::kw_only(), "eps"_a = kLayerNormEps,
      R"doc((x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis.

That axis must be dense, and `weight` and `bias` are vectors of its size. The result has x's dtype.

>>> sr.layer_norm(sr.asarray([[1.0, 3.0], [18.0, 10.0]]), eps=0).tolist()
[[-1.0, 1.0], [1.0, -1.0]])doc");
  define(
      module, "rms_norm",
      [](py::handle x, py::handle weight, py::handle eps) {
        constexpr Name kOp = "rms_norm";
        const Array array = to_array(kOp, x);
        return run(rms_norm, array, to_parameter(kOp, weight, array), to_eps(kOp, eps));
      },
      "x"_a, none("weight"), py::kw_only(), "eps"_a = kRmsNormEps,
      R"doc(x / sqrt(mean(x * x) + eps) * weight, over the last axis.

That axis must be dense, and `weight` is a vector of its size. The result has x's dtype.)doc");
}

}  // namespace serrate::python
