// Creating tensors: constants and ranges.
#include "bindings/convert.hpp"
#include "core/scalar.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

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

// A traced shape may be unknown, and `empty` takes no segments, so those two get zeros.
Array unset_like(const Array& like, std::optional<DType> dtype, std::optional<Device> device) {
  if (like.is_ragged() || detail::is_tracing()) return zeros_like(like, dtype, device);
  return empty(like.shape(), dtype.value_or(like.dtype()), device.value_or(like.device()));
}

}  // namespace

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
  bind(
      "empty_like",
      [](py::handle x, py::handle dtype, py::handle device) {
        return run(unset_like, to_array("empty_like", x), maybe(to_dtype, "empty_like", dtype),
                   maybe(to_device, "empty_like", device));
      },
      "An array shaped like x, whose elements may be anything.", "x"_a, py::pos_only(),
      py::kw_only());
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
}

}  // namespace serrate::python
