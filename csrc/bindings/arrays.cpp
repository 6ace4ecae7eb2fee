// What Tensor and Ragged share, and Tensor itself.
#include "bindings/convert.hpp"
#include "core/message.hpp"
#include "core/value.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

using detail::fail;

py::object size_object(std::int64_t size) {
  return size < 0 ? py::object(py::none()) : py::int_(size);
}

// While tracing, the shape records which sizes are read. The trace is specialized on only those.
py::object shape_of(const Array& x) {
  const detail::Value& value = *value_of(x);
  py::tuple shape(value.rank());
  for (int axis = 0; axis < value.rank(); ++axis) shape[axis] = size_object(value.shape[axis]);
  if (value.trace == 0 && !detail::is_tracing()) return shape;
  // A reference to a traced value makes it an output of the graph, so hold one only if a size
  // depends on data.
  const bool is_known = std::ranges::find(value.shape, detail::kUnknown) == value.shape.end();
  const auto read = [weak = std::weak_ptr(value_of(x)), held = is_known ? nullptr : value_of(x),
                     sizes = value.shape](int axis) {
    const detail::ValuePtr alive = weak.lock();
    return size_object(alive ? Array(alive).size(axis) : sizes[axis]);
  };
  return helper("serrate._tracing.traced_shape", "TracedShape")(shape, py::cpp_function(read));
}

Index to_index(py::handle item, const Array& x) {
  if (PyLong_CheckExact(item.ptr())) return to_integer("index", item);
  if (item.is_none()) return NewAxis{};
  if (item.ptr() == Py_Ellipsis) return Ellipsis{};
  if (PySlice_Check(item.ptr())) {
    const auto part = [](py::handle bound) {
      if (!bound.is_none() && !PyLong_CheckExact(bound.ptr()) && py::isinstance<Array>(bound) &&
          bound.cast<Array>().ndim() > 0) {
        fail<TypeError>(
            "index: a slice takes ints. For a bound in each segment, use slice_segments.");
      }
      return maybe(to_integer, "index", bound);
    };
    const auto* slice = reinterpret_cast<const PySliceObject*>(item.ptr());
    return Slice{part(slice->start), part(slice->stop), part(slice->step).value_or(1)};
  }
  if (py::isinstance<Array>(item)) {
    // One integer gives a view, unless it is traced and so cannot be read.
    auto array = item.cast<Array>();
    if (array.ndim() > 0 || !is_integer(array.dtype()) || detail::is_tracing()) return array;
  }
  const bool is_sequence = PyObject_Length(item.ptr()) >= 0;
  PyErr_Clear();
  if (is_sequence && !PyUnicode_Check(item.ptr()) && !PyBytes_Check(item.ptr())) {
    return to_ids("index", item, x.device());
  }
  if (const std::optional<Scalar> number = try_scalar(item);
      number && number->kind() == Scalar::Kind::boolean) {
    return to_ids("index", item, x.device());  // A mask with no axes.
  }
  if (is_sequence || PyIndex_Check(item.ptr()) == 0) {
    fail<IndexError>("index: expected ints, slices, arrays, None or '...', got ",
                     Py_TYPE(item.ptr())->tp_name, ".");
  }
  return to_integer("index", item);
}

std::vector<Index> to_indices(py::handle key, const Array& x) {
  if (!PyTuple_Check(key.ptr())) return {to_index(key, x)};
  std::vector<Index> indices;
  indices.reserve(PyTuple_GET_SIZE(key.ptr()));
  for (const py::handle item : py::reinterpret_borrow<py::tuple>(key)) {
    indices.push_back(to_index(item, x));
  }
  return indices;
}

// Numbers in a list are read in the target's dtype, so none is rounded or wrapped on the way.
Operand to_source(const Array& target, py::handle value) {
  if (!is_list(value)) return to_operand("assign", value);
  const py::object asarray = helper("serrate._convert", "asarray");
  return to_operand("assign", asarray(value, "dtype"_a = wrap(target.dtype()),
                                      "device"_a = wrap(target.device())));
}

std::int64_t length_of(const Array& x) {
  if (x.ndim() == 0) fail<TypeError>("len: a tensor of shape () has no length.");
  return x.size(0);
}

py::object item_of(Name op, const Array& x) {
  detail::check_real(op, *value_of(x));
  if (x.is_ragged() || x.element_count() != 1) {
    fail<ValueError>(op, ": needs a tensor of one element, got shape ",
                     py::repr(shape_of(x)).cast<std::string>(), ". Reduce it first.");
  }
  const auto read = [&x](auto zero) {
    return py::cast(without_gil([&x] { return x.item<decltype(zero)>(); }));
  };
  if (x.dtype() == DType::boolean) return read(false);
  if (is_float(x.dtype())) return read(0.0);
  return x.dtype() == DType::uint64 ? read(std::uint64_t{0}) : read(std::int64_t{0});
}

py::object moved(py::handle self, py::handle device) {
  const Array x = to_array("to", self);
  const Device target = to_device("to", device);
  return target == x.device() ? py::reinterpret_borrow<py::object>(self)
                              : run(&Array::to, x, target);
}

void bind_shared(py::class_<Array>& array) {
  array.attr("__array_priority__") = 1000;  // NumPy leaves `ndarray + tensor` to us.
  array.def_property_readonly("shape", shape_of, "The sizes, with None for a ragged axis.")
      .def_property_readonly("ndim", &Array::ndim, "The number of axes.")
      .def_property_readonly(
          "dtype", [](const Array& x) { return wrap(x.dtype()); }, "The type of the elements.")
      .def_property_readonly(
          "device", [](const Array& x) { return wrap(x.device()); }, "Where the elements are.")
      .def("__len__", length_of)
      .def("__bool__", [](const Array& x) { return py::bool_(item_of("bool", x)); })
      .def("__repr__", [](py::handle self) { return helper("serrate._format", "show")(self); })
      .def("__iter__",
           [](py::handle self) {
             const py::module_ builtins = py::module_::import("builtins");
             return builtins.attr("map")(self.attr("__getitem__"),
                                         builtins.attr("range")(py::len(self)));
           })
      .def("__getitem__",
           [](Array x, py::handle key) {
             const std::vector<Index> indices = to_indices(key, x);
             return run([&] { return detail::typed_as(index(x, indices), x); });
           })
      .def("__setitem__",
           [](Array x, py::handle key, py::handle value) {
             const std::vector<Index> indices = to_indices(key, x);
             const Operand source = to_source(x, value);
             without_gil([&] { assign_at(x, indices, source); });
           })
      .def(
          "__array_namespace__",
          [](py::handle /*self*/, py::handle version) {
            return helper("serrate._inspection", "namespace")(version);
          },
          py::kw_only(), none("api_version"));
  def_with_signature(array, "to", moved, "device"_a,
                     "This array on `device`: a copy, or itself if it is there.");
  def_with_signature(
      array, "to_device",
      [](py::handle self, py::handle device, py::handle stream) {
        if (!stream.is_none()) fail<ValueError>("to_device: use `with serrate.stream(...)`.");
        return moved(self, device);
      },
      "device"_a, py::pos_only(), py::kw_only(), "stream"_a = py::none(), "The same as `to`.");
  def_with_signature(
      array, "move_to",
      [](Array& x, py::handle device) {
        py::object result = run(&Array::to, Array(x), to_device("move_to", device));
        const detail::Tracer* tracer = detail::Tracer::active();
        if (tracer == nullptr || !tracer->is_argument(*value_of(x))) x = Array(nullptr);
        return result;
      },
      "device"_a, "As `to`, but it consumes this handle: any later use raises ValueError.");
}

void bind_tensor(py::class_<Tensor, Array>& tensor) {
  tensor.def_property_readonly("size", &Array::element_count, "The number of elements.")
      .def_property_readonly(
          "T",
          [](const Tensor& x) {
            if (x.ndim() != 2)
              fail<ValueError>("T: cannot transpose a tensor of rank ", x.ndim(), ".");
            return wrap(matrix_transpose(x));
          },
          "A transposed view of a matrix.")
      .def_property_readonly(
          "mT", [](const Tensor& x) { return wrap(matrix_transpose(x)); },
          "A view with the last two axes swapped.");
  def_with_signature(
      tensor, "item", [](Tensor x) { return item_of("item", x); },
      "The only element, as a number.");
  def_with_signature(
      tensor, "tolist", [](py::handle self) { return self.attr("numpy")().attr("tolist")(); },
      "The elements as nested lists.");
  tensor
      .def("__format__",
           [](py::handle self, const py::str& style) -> py::object {
             const auto x = self.cast<Tensor>();
             if (py::len(style) == 0) return py::str(self);
             return helper("builtins", "format")(item_of("format", x), style);
           })
      .def("__float__", [](Tensor x) { return py::float_(item_of("float", x)); })
      .def("__complex__",
           [](Tensor x) { return helper("builtins", "complex")(item_of("complex", x)); })
      .def("__int__", [](Tensor x) { return helper("builtins", "int")(item_of("int", x)); })
      .def("__index__", [](Tensor x) {
        if (!is_integer(x.dtype()) || x.ndim() != 0) {
          fail<TypeError>("index: only an integer tensor of shape () is an index, got ", x.dtype(),
                          " of rank ", x.ndim(), ".");
        }
        return item_of("index", x);
      });
}

// An array class, which takes a device type in brackets.
template <class T>
py::class_<T, Array> array_class(py::module_& module, const char* name, const char* doc) {
  auto type = published(py::class_<T, Array>(module, name, py::is_final(), doc));
  type.attr("__class_getitem__") =
      helper("builtins", "classmethod")(helper("types", "GenericAlias"));
  return type;
}

}  // namespace

Classes bind_arrays(py::module_& module) {
  Classes classes{
      published(py::class_<Array>(module, "_Array")),
      array_class<Tensor>(module, "Tensor", "A strided dense array on one device."),
      array_class<Ragged>(module, "Ragged",
                          R"doc(A batch of variable-length segments.

`Ragged(values, segments)` takes rows of shape (total, ...), which it does not copy, and a
`Segments` or lengths. If the values are a Ragged, the batch is nested.

>>> r = sr.Ragged(sr.zeros((5, 8)), [2, 0, 3])
>>> r.shape, r[2].shape
((3, None, 8), (3, 8)))doc"),
      published(py::class_<Segments>(module, "Segments", py::is_final(),
                                     R"doc(The validated, immutable lengths of a batch's segments.

>>> sr.Segments.from_lengths([2, 0, 3]) == sr.Segments.from_offsets([0, 2, 2, 5])
True)doc")),
  };
  bind_shared(classes.array);
  bind_tensor(classes.tensor);
  return classes;
}

}  // namespace serrate::python
