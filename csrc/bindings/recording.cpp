// What gradients, modules and serrate.trace are built on: graphs, tapes, markers and adjoints.
#include <pybind11/stl.h>

#include <bit>

#include "bindings/attrs.hpp"
#include "bindings/leaves.hpp"
#include "graph/segments.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"
#include "ops/adjoints.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/internal.hpp"
#include "ops/markers.hpp"

namespace serrate::python {
namespace {

using detail::Form;
using detail::Graph;
using detail::Tape;
using detail::Value;
using detail::ValuePtr;

py::object number_of(const Value& scalar) {
  if (scalar.buffer) return py::reinterpret_borrow<py::object>(owner_in(scalar));
  if (!is_float(scalar.dtype)) {
    const bool is_wide = size_of(scalar.dtype) == 8;
    if (!is_signed_integer(scalar.dtype))
      return py::int_(is_wide ? scalar.bits : scalar.bits & ~0U);
    return py::int_(is_wide ? static_cast<std::int64_t>(scalar.bits)
                            : static_cast<std::int32_t>(scalar.bits));
  }
  const double real = scalar.dtype == DType::float64
                          ? std::bit_cast<double>(scalar.bits)
                          : std::bit_cast<float>(static_cast<std::uint32_t>(scalar.bits));
  const bool is_whole = scalar.integral && std::abs(real) < 0x1p62;
  return is_whole ? py::object(py::int_(static_cast<std::int64_t>(real))) : py::float_(real);
}

const detail::Node& call_at(const Graph& graph, int index) {
  const detail::Node& node = graph.nodes.at(index);
  if (node.op == nullptr) throw IndexError("this node is an argument or a constant");
  return node;
}

py::tuple describe(const Graph& graph, int index) {
  const detail::Node& node = graph.nodes.at(index);

  const std::string_view other = node.constant ? "constant" : "argument";
  return py::make_tuple(node.op != nullptr ? label_of(*node.op, node.attrs) : other,
                        named_tuple_of(node.attrs), tuple_of_ints(node.inputs));
}

py::object value_at(const Graph& graph, int index) {
  const ValuePtr& constant = graph.nodes.at(index).constant;
  const ValuePtr& value = constant ? constant : graph.examples.at(index);
  return value->form == Form::scalar ? number_of(*value) : leaf_of(value);
}

// The nodes of a tuple's results, which come soon after it. Any other node has none.
py::tuple result_nodes(const Graph& graph, int index) {
  const auto& results = graph.examples[index]->results;
  detail::Dims nodes;
  for (int node = index + 1; results && nodes.size() < results->size(); ++node) {
    const auto& inputs = graph.nodes.at(node).inputs;
    if (!inputs.empty() && inputs[0] == index) nodes.push_back(node);
  }
  return tuple_of_ints(nodes);
}

// What the backward pass needs of a node, in one call: `describe`, then for each input whether it
// is followed, the inputs' values, its own, and its `result_nodes`.
py::tuple saved_call(const Tape& tape, int index) {
  const Graph& graph = *tape.graph;
  const detail::Node& node = call_at(graph, index);
  py::list followed;
  py::list inputs;
  for (const int input : node.inputs) {
    followed.append(!graph.nodes[input].constant);
    inputs.append(value_at(graph, input));
  }
  return py::make_tuple(describe(graph, index), followed, inputs, value_at(graph, index),
                        result_nodes(graph, index));
}

// The first of these nodes that has changed, or -1.
int first_changed(const Tape& tape, const std::vector<int>& nodes) {
  const auto found = std::ranges::find_if(nodes, [&](int node) { return tape.has_changed(node); });
  return found == nodes.end() ? -1 : *found;
}

// None stands for the input that the graph has: a constant, or on a tape the saved value.
py::object call_again(const Graph& graph, int index, const py::list& given) {
  const detail::Node& node = call_at(graph, index);
  detail::Inputs inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const ValuePtr& constant = graph.nodes[node.inputs[i]].constant;
    if (i < given.size() && !given[i].is_none()) {
      inputs.push_back(value_of_leaf(given[i]));
    } else {
      inputs.push_back(constant ? constant : graph.examples.at(node.inputs[i]));
    }
  }
  return leaf_of(without_gil([&] { return detail::apply(*node.op, inputs, node.attrs); }));
}

// Each path lists nodes of the graph that are views.
py::object embed_at(const Graph& graph, const std::vector<std::vector<int>>& paths,
                    const std::vector<Array>& pieces, const Array& like) {
  detail::EmbedAttrs attrs;
  for (const std::vector<int>& path : paths) {
    attrs.path_lengths.push_back(std::ssize(path));
    for (const int index : path) {
      const detail::Node& node = call_at(graph, index);
      attrs.views.emplace_back(detail::ViewAttrs{node.op, node.attrs});
    }
  }
  return run([&] { return detail::embed(pieces, like, attrs); });
}

void bind_graph(py::module_& module) {
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph", py::is_final())
      .def("__len__", [](const Graph& self) { return self.nodes.size(); })
      .def("describe", describe, "index"_a)
      .def("value", value_at, "index"_a)
      .def("call_again", call_again, "index"_a, "inputs"_a)
      .def("outputs", [](const Graph& self) { return self.outputs; })
      .def("embed", embed_at, "paths"_a, "pieces"_a, "like"_a)
      .def(
          "extract",
          [](const Graph& self, int index, const Array& x) {
            const auto paths = call_at(self, index).attrs.as<detail::EmbedAttrs>();
            return run_for_tuple([&] { return detail::extract(x, paths); });
          },
          "index"_a, "x"_a);

  module.def(
      "record",
      [](const py::function& function, const py::list& leaves) {
        const auto flat = [&function](const detail::Values& arguments) {
          return values_of(function(leaves_of(arguments)));
        };
        return detail::record(flat, values_of(leaves));
      },
      "function"_a, "leaves"_a);
  module.def(
      "origin",
      [](py::handle leaf) -> py::object {
        const ValuePtr value = value_of_leaf(leaf);
        const std::shared_ptr<Graph> graph = detail::graph_of(*value);
        return graph ? py::object(py::make_tuple(graph, value->node)) : py::none();
      },
      "leaf"_a);
}

// One call, so that no Ctrl-C can fall between the start and the stop and leave a freed tape
// started.
py::object run_on_tape(Tape& tape, py::handle function, py::handle argument) {
  const Tape::Started started(tape);
  PyObject* result = PyObject_CallOneArg(function.ptr(), argument.ptr());
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void bind_tape(py::module_& module) {
  py::class_<Tape>(module, "Tape", py::is_final())
      .def(py::init<>())
      .def("graph", [](const Tape& self) { return self.graph; })
      .def("run", run_on_tape, "function"_a, "argument"_a)
      .def(
          "add_witness",
          [](Tape& self, const Array& x) {
            const ValuePtr& value = value_of(x);
            if (x.device() == cpu()) self.add_witness(std::make_shared<detail::Witness>(value));
          },
          "x"_a)
      .def("saved_call", saved_call, "index"_a)
      .def("first_changed", first_changed, "nodes"_a)
      .def(
          "watch", [](Tape& self, const Array& x) { return self.watch(value_of(x)); }, "x"_a)
      .def(
          "find",
          [](const Tape& self, const Array& x) {
            self.check_current("grad", *value_of(x));
            return self.find(*value_of(x));
          },
          "x"_a);
  module.def("is_taping", [] { return Tape::innermost() != nullptr; });
}

// Sizes are as `sizes` gives them.
py::object placeholder(const Shape& shape, py::handle dtype, py::handle given_device) {
  const Device device = to_device("Module", given_device);
  std::vector<detail::SegmentTablePtr> tables;
  for (std::size_t axis = 1; axis < shape.size() && shape[axis] == kRagged; ++axis) {
    tables.push_back(
        detail::unknown_segment_table(device, axis == 1 ? shape[0] : detail::kUnknown));
  }
  return leaf_of(share(detail::spec({shape.begin(), shape.end()}, to_dtype("Module", dtype), device,
                                    detail::SegmentTables(std::move(tables)))));
}

void bind_markers(py::module_& module) {
  const auto marker = [&module](const char* name, ValuePtr (*mark)(const ValuePtr&)) {
    module.def(name, [mark](py::handle x) { return leaf_of(mark(value_of_leaf(x))); }, "x"_a);
  };
  marker("alias", detail::alias);
  marker("stop_gradient", detail::stop_gradient);
  marker("enter_region", detail::enter_region);
  marker("leave_region", detail::leave_region);
  module.def(
      "open_region",
      [](py::handle owner, const py::list& inputs) {
        return leaf_of(detail::open_region(owner_value(owner), values_of(inputs)));
      },
      "owner"_a, "inputs"_a);
  module.def(
      "region_result",
      [](py::handle result, const Array& token, std::int64_t index) {
        return leaf_of(detail::region_result(value_of_leaf(result), value_of(token), index));
      },
      "result"_a, "token"_a, "index"_a);
  module.def(
      "guard_same_size",
      [](const Array& a, int axis_of_a, const Array& b, int axis_of_b) {
        detail::guard_same_size(value_of(a), axis_of_a, value_of(b), axis_of_b);
      },
      "a"_a, "axis_of_a"_a, "b"_a, "axis_of_b"_a);
  module.def("placeholder", placeholder, "shape"_a, "dtype"_a, "device"_a);

  // These inspect a value without specializing the trace on what they see.
  const auto peek = [&module](const char* name, auto look) {
    module.def(name, [look](const Array& x) { return look(*value_of(x)); }, "x"_a);
  };
  peek("sizes", [](const Value& x) { return Shape(x.shape.begin(), x.shape.end()); });
  peek("table_id", [](const Value& x) {  // Its address, and its identity.
    return std::pair(reinterpret_cast<std::uintptr_t>(x.segments.get()),
                     x.segments->identity.load());
  });
  peek("known_max_length", [](const Value& x) -> std::optional<std::int64_t> {
    if (x.segments->max_length == detail::kUnknown) return {};
    return x.segments->max_length;
  });
  // It is 0 for what only gives a shape.
  module.def(
      "value_id",
      [](py::handle leaf) {
        const ValuePtr value = value_of_leaf(leaf);
        return value->buffer || value->segments ? reinterpret_cast<std::uintptr_t>(value.get()) : 0;
      },
      "leaf"_a);
  peek("memory_id", [](const Value& x) { return reinterpret_cast<std::uintptr_t>(memory_id(x)); });
  module.attr("RAGGED") = kRagged;
  module.attr("UNKNOWN") = detail::kUnknown;
}

// Anything but an array stays as it is.
py::object converted(py::handle x, DType dtype) {
  const ValuePtr value = is_leaf(x) ? value_of_leaf(x) : nullptr;
  if (!value || value->dtype == dtype) return py::reinterpret_borrow<py::object>(x);
  return run(detail::converted, Array(value), dtype);
}

py::object widened(py::handle x) {
  const bool widens = is_leaf(x) && detail::is_half(value_of_leaf(x)->dtype);
  return widens ? converted(x, DType::float32) : py::reinterpret_borrow<py::object>(x);
}

// The cotangent, result and operands of an elementwise op, in the type that it was computed in.
py::list widened_operands(py::handle g, py::handle result, const py::list& operands) {
  const DType dtype = detail::compute_type(value_of_leaf(g)->dtype);
  py::list all;
  all.append(converted(g, dtype));
  all.append(converted(result, dtype));
  for (const py::handle operand : operands) all.append(converted(operand, dtype));
  return all;
}

void bind_adjoints(py::module_& module) {
  const auto with_like = [&module](const char* name, auto function) {
    module.def(
        name, [function](const Array& x, const Array& like) { return run(function, x, like); },
        "x"_a, "like"_a);
  };
  with_like("broadcast_like", detail::broadcast_like);
  with_like("sum_like", detail::sum_like);
  with_like("reshape_like", detail::reshape_like);
  for (const detail::Op op : {detail::Op::multiply_cotangent, detail::Op::divide_cotangent}) {
    const auto scaled = [op](const Array& g, py::handle x) {
      return run(detail::elementwise, op, std::array<Operand, 2>{g, to_operand("grad", x)});
    };
    module.def(std::string(info(op).name).c_str(), scaled, "g"_a, "x"_a);
  }
  module.def(
      "sech_squared",
      [](const Array& x) {
        return run(detail::elementwise, detail::Op::sech_squared, std::array<Operand, 1>{x});
      },
      "x"_a);
  module.def(
      "converted",
      [](py::handle x, py::handle dtype) { return converted(x, to_dtype("astype", dtype)); }, "x"_a,
      "dtype"_a);
  module.def("widened", widened, "x"_a);
  module.def("widened_operands", widened_operands, "g"_a, "result"_a, "operands"_a);
  module.def(
      "count_along",
      [](const Array& like, std::int64_t axes) { return run(detail::count_along, like, axes); },
      "like"_a, "axes"_a);
  module.def(
      "gather",
      [](const Array& table, const Array& ids, int leading, int coverage) {
        return run(detail::gather, table, ids, leading, static_cast<detail::Coverage>(coverage));
      },
      "table"_a, "ids"_a, "leading"_a, "coverage"_a);
  module.def(
      "scatter",
      [](const Array& rows, const Array& ids, const Array& like, int leading, int coverage) {
        return run(detail::scatter, rows, ids, like, leading,
                   static_cast<detail::Coverage>(coverage));
      },
      "rows"_a, "ids"_a, "like"_a, "leading"_a, "coverage"_a);
  module.def(
      "parts_of_concat",
      [](const Array& whole, const std::vector<Array>& like, int axis) {
        return run_for_tuple([&] { return detail::parts_of_concat(whole, like, axis); });
      },
      "whole"_a, "like"_a, "axis"_a);
  module.def(
      "pack_like",
      [](const Tensor& rows, const Segments& segments, const Tensor& like, int side) {
        return run(detail::pack_like, rows, segments, like, static_cast<Side>(side));
      },
      "rows"_a, "segments"_a, "like"_a, "side"_a);
  module.def(
      "unpack_uncut",
      [](const Tensor& packed, const Segments& segments, int side) {
        return run(detail::unpack_uncut, packed, segments, static_cast<Side>(side));
      },
      "packed"_a, "segments"_a, "side"_a);
}

}  // namespace

void bind_recording(py::module_& parent) {
  py::module_ module = parent.def_submodule("_recording");
  py::module_::import("sys").attr("modules")["serrate._recording"] = module;
  bind_graph(module);
  bind_tape(module);
  bind_markers(module);
  bind_adjoints(module);
}

}  // namespace serrate::python
