// Python objects to and from serrate's. Conversions are explicit, so that an error can name the op
// and the argument, and pybind11 has no overloads to try.
#pragma once

#include <pybind11/pybind11.h>

#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "bindings/keywords.hpp"
#include "serrate/untyped.hpp"

namespace serrate::python {

using namespace pybind11::literals;
using Name = std::string_view;

// What Python holds for a dtype. There is one object per dtype.
struct DTypeObject {
  DType dtype;
};

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

py::object wrap(Array array);
py::object wrap(Segments segments);
py::object wrap(DType dtype);
py::object wrap(Device device);

// Calls an op without the GIL, on arguments that were converted with it.
template <class Function, class... Arguments>
py::object run(const Function& function, const Arguments&... arguments) {
  return wrap(without_gil([&] { return std::invoke(function, arguments...); }));
}

// The same for an op that gives several arrays, which become a tuple.
template <class Work>
py::tuple run_for_tuple(const Work& work) {
  py::list arrays;
  for (const Array& each : without_gil(work)) arrays.append(wrap(each));
  return {arrays};
}

// Takes a reference to the object, and returns a function that releases it.
std::function<void()> keeping_alive(py::handle owner);

// Imports `name` from a Python module.
py::object helper(const char* module, const char* name);

[[noreturn]] void refuse(Name op, Name wanted, py::handle given);

std::optional<Scalar> try_scalar(py::handle object);
// Nothing if the object is neither a number nor like an array.
std::optional<Operand> try_operand(py::handle object);

Scalar to_scalar(Name op, py::handle object);
Operand to_operand(Name op, py::handle object);
Array to_array(Name op, py::handle object);
// Python's numbers are read straight into `dtype`, if there is one.
Array to_array_for(Name op, py::handle object, std::optional<DType> dtype);
Tensor to_tensor(Name op, py::handle object);
Ragged to_ragged(Name op, py::handle object);
// A list or a number has no device of its own, and is put on `device`.
Array to_ids(Name op, py::handle object, Device device);
// From an int, of which the low 64 bits count, or an array. A list is put on `device`.
Operand to_seed(Name op, py::handle object, Device device);
// From a Segments, or lengths of any kind.
Segments to_segments(py::handle object);
std::int64_t to_integer(Name op, py::handle object);
// From an int or a sequence of them.
Shape to_integers(Name op, py::handle object);
Axes to_axes(Name op, py::handle object);
Side to_side(Name op, py::handle side);
DType to_dtype(Name op, py::handle object);
Device to_device(Name op, py::handle object);

inline bool is_list(py::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// What an op does with its operands. `serrate._array_lists.operands` says what follows from each.
enum class Use : std::uint8_t { join, promote, select, compute, compare };

// An op's operands, with Python lists converted to tensors of the dtype and device that the other
// operands imply.
struct Meeting {
  Meeting(Name op, Use use, const py::tuple& given);

  py::tuple operands;
  bool widened = false;  // Whether they are float64 only for the work, and its result is float32.
};

// The same for an op that takes only arrays.
std::vector<Array> to_arrays(Name op, const py::tuple& given);

inline py::arg_v none(const char* name) { return py::arg(name) = py::none(); }

// Nothing for None.
template <class T>
std::optional<T> maybe(T (*convert)(Name, py::handle), Name op, py::handle object) {
  if (object.is_none()) return {};
  return convert(op, object);
}

// Gives a class the name that users see. Python must not make instances of it: one made by
// `__new__` alone would hold no C++ value.
template <class Class>
Class published(Class type) {
  type.attr("__module__") = "serrate";
  type.attr("__new__") = py::cpp_function([](py::handle given, const py::args&, const py::kwargs&) {
    throw TypeError(py::str(given.attr("__name__")).cast<std::string>() +
                    ": this class has no constructor. Use asarray, ragged or from_lengths.");
  });
  return type;
}

struct Classes {
  py::class_<Array> array;
  py::class_<Tensor, Array> tensor;
  py::class_<Ragged, Array> ragged;
  py::class_<Segments> segments;
};

Classes bind_arrays(py::module_& module);
void bind_attention(py::module_& module);
void bind_nearest(py::module_& module);
void bind_backend(py::module_& parent);
void bind_bridge(py::module_& parent);
void bind_creation(py::module_& module);
void bind_elementwise(py::module_& module, Classes& classes);
void bind_indexing(py::module_& module);
void bind_interop(py::module_& module, Classes& classes);
void bind_array_lists(py::module_& module);
void bind_linalg(py::module_& module, Classes& classes);
void bind_manipulation(py::module_& module, Classes& classes);
void bind_norms(py::module_& module);
void bind_tuples(py::module_& module);
void bind_ragged(py::module_& module, Classes& classes);
void bind_random(py::module_& module);
void bind_recording(py::module_& parent);
void bind_reductions(py::module_& module, Classes& classes);
void bind_searching(py::module_& module);
void bind_tracing(py::module_& module);

}  // namespace serrate::python
