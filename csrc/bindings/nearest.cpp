// nearest, and what its gradient rule calls.
#include "ops/nearest.hpp"

#include "bindings/convert.hpp"
#include "core/message.hpp"

namespace serrate::python {
namespace {

Metric to_metric(py::handle given) {
  const std::string name = py::isinstance<py::str>(given) ? given.cast<std::string>() : "";
  if (name == "sqeuclidean") return Metric::sqeuclidean;
  if (name == "dot") return Metric::dot;
  detail::fail<ValueError>("nearest: metric must be 'sqeuclidean' or 'dot', got ",
                           py::repr(given).cast<std::string>(), ".");
}

}  // namespace

void bind_nearest(py::module_& module) {
  define(
      module, "nearest",
      [](py::handle a, py::handle b, py::handle k, py::handle metric) {
        const py::tuple both = Meeting("nearest", Use::compute, py::make_tuple(a, b)).operands;
        const Array queries = to_array("nearest", both[0]);
        const Array keys = to_array("nearest", both[1]);
        const std::int64_t count = to_integer("nearest", k);
        const NearestOptions options = {to_metric(metric)};
        return run_for_tuple([&] {
          const TopK<Array> best = nearest(queries, keys, count, options);
          return std::array{best.values, best.indices};
        });
      },
      "a"_a, "b"_a, "k"_a = 1, py::kw_only(), "metric"_a = "sqeuclidean",
      R"doc((values, indices) of the k nearest rows of its segment of `b`, for each row of `a`.

Both are (B, None, D) or dense, and the results are like `a`, with k for D. The best comes first,
the lowest index among ties, and NaN last. `metric` is "sqeuclidean", or "dot" for the largest
products. A missing neighbour has the value inf (-inf for "dot") and the index -(length + 1).

>>> values, indices = sr.nearest(sr.ragged([[[0.0], [4.0]]]), sr.ragged([[[1.0], [6.0]]]))
>>> values.tolist(), indices.tolist()
([[[1.0], [4.0]]], [[[0], [1]]]))doc");

  py::module_ recording = module.attr("_recording");
  recording.def("neighbour_ids", [](const Array& b, const Array& indices) {
    return wrap(without_gil([&] { return detail::neighbour_ids(b, indices); }));
  });
}

}  // namespace serrate::python
