#include "bindings/convert.hpp"

#include <array>

#include "core/message.hpp"

namespace serrate::python {
namespace {

using detail::fail;

// The object's C++ value, if it is an instance of exactly or below T.
template <class T>
const T* instance_of(py::handle object) {
  static PyTypeObject* const type = reinterpret_cast<PyTypeObject*>(py::type::of<T>().ptr());
  return PyObject_TypeCheck(object.ptr(), type) ? &object.cast<const T&>() : nullptr;
}

Scalar integer_scalar(py::handle integer) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return value;
  const std::uint64_t positive = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() == nullptr) return positive;
  PyErr_Clear();
  const double nearest = PyLong_AsDouble(integer.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return Scalar::huge_integer(nearest);
}

std::optional<Scalar> python_scalar(py::handle object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyLong_Check(object.ptr())) return integer_scalar(object);
  return {};
}

std::optional<Operand> own_operand(py::handle object) {
  if (const auto* tensor = instance_of<Tensor>(object)) return *tensor;
  if (const auto* ragged = instance_of<Ragged>(object)) return *ragged;
  if (const auto scalar = python_scalar(object)) return *scalar;
  return {};
}

}  // namespace

// Any thread may drop the last use of a buffer, even after Python has shut down.
std::function<void()> keeping_alive(py::handle owner) {
  return [object = owner.inc_ref()] {
    if (Py_IsInitialized() == 0) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    object.dec_ref();
    PyGILState_Release(state);
  };
}

py::object helper(const char* module, const char* name) {
  // Even for a loaded module, an import costs more than most helpers do.
  const auto loaded = py::reinterpret_steal<py::object>(PyImport_GetModule(py::str(module).ptr()));
  if (loaded) return loaded.attr(name);
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return py::module_::import(module).attr(name);
}

void refuse(Name op, Name wanted, py::handle given) {
  fail<TypeError>(op, ": expected ", wanted, ", got ", Py_TYPE(given.ptr())->tp_name, ".");
}

py::object wrap(Array array) {
  return array.is_ragged() ? py::cast(Ragged(std::move(array)))
                           : py::cast(Tensor(std::move(array)));
}

py::object wrap(Segments segments) { return py::cast(std::move(segments)); }

py::object wrap(DType dtype) {
  static std::array<py::handle, static_cast<int>(DType::float64) + 1> objects;
  py::handle& object = objects[static_cast<int>(dtype)];
  if (!object) object = py::cast(DTypeObject{dtype}).release();
  return py::reinterpret_borrow<py::object>(object);
}

py::object wrap(Device device) {
  return helper("serrate._devices", "make")(static_cast<int>(device.framework), device.index);
}

std::optional<Operand> try_operand(py::handle object) {
  if (auto operand = own_operand(object)) return operand;
  return own_operand(helper("serrate._convert", "operand")(object));
}

std::optional<Scalar> try_scalar(py::handle object) {
  if (const auto scalar = python_scalar(object)) return scalar;
  return python_scalar(helper("serrate._convert", "number")(object));
}

Scalar to_scalar(Name op, py::handle object) {
  if (const auto scalar = try_scalar(object)) return *scalar;
  refuse(op, "a number", object);
}

Operand to_operand(Name op, py::handle object) {
  if (auto operand = try_operand(object)) return *std::move(operand);
  refuse(op, "an array or a number", object);
}

Array to_array(Name op, py::handle object) {
  const Operand operand = to_operand(op, object);
  return operand.array() != nullptr ? *operand.array() : full({}, *operand.scalar());
}

Array to_array_for(Name op, py::handle object, std::optional<DType> dtype) {
  if (!dtype || !(is_list(object) || python_scalar(object))) return to_array(op, object);
  return to_array(op, helper("serrate._convert", "asarray")(object, "dtype"_a = wrap(*dtype)));
}

Meeting::Meeting(Name op, Use use, const py::tuple& given) : operands(given) {
  bool has_numbers = false;
  for (const py::handle each : given) {
    has_numbers = has_numbers || is_list(each) || (use == Use::join && python_scalar(each));
  }
  if (!has_numbers) return;
  constexpr std::array kUses = {"join", "promote", "select", "compute", "compare"};
  const py::tuple read =
      helper("serrate._array_lists", "operands")(op, kUses[static_cast<int>(use)], given);
  operands = read[0];
  widened = read[1].cast<bool>();
}

std::vector<Array> to_arrays(Name op, const py::tuple& given) {
  const Meeting meeting(op, Use::join, given);
  std::vector<Array> arrays;
  arrays.reserve(given.size());
  for (const py::handle each : meeting.operands) arrays.push_back(to_array(op, each));
  return arrays;
}

Tensor to_tensor(Name op, py::handle object) {
  Array array = to_array(op, object);
  if (array.is_ragged()) refuse(op, "a Tensor, such as a Ragged's values", object);
  return array;
}

Ragged to_ragged(Name op, py::handle object) {
  if (const auto* ragged = instance_of<Ragged>(object)) return *ragged;
  refuse(op, "a Ragged", object);
}

Array to_ids(Name op, py::handle object, Device device) {
  if (const auto* array = instance_of<Array>(object)) return *array;
  return to_array(op, helper("serrate._convert", "ids")(object, wrap(device)));
}

Operand to_seed(Name op, py::handle object, Device device) {
  if (is_list(object)) return to_ids(op, object, device);
  if (py::hasattr(object, "__dlpack__")) return to_array(op, object);
  if (PyBool_Check(object.ptr()) || PyIndex_Check(object.ptr()) == 0) {
    refuse(op, "an int or an integer Tensor as the seed", object);
  }
  const std::uint64_t bits = PyLong_AsUnsignedLongLongMask(object.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return bits;
}

Segments to_segments(py::handle object) {
  if (const auto* segments = instance_of<Segments>(object)) return *segments;
  return py::type::of<Segments>().attr("from_lengths")(object).cast<Segments>();
}

std::int64_t to_integer(Name op, py::handle object) {
  const Tensor* tensor = instance_of<Tensor>(object);
  if (tensor != nullptr && tensor->ndim() > 0) refuse(op, "an int", object);
  if (PyBool_Check(object.ptr()) || PyIndex_Check(object.ptr()) == 0) refuse(op, "an int", object);
  if (!PyLong_Check(object.ptr()) && tensor == nullptr && py::hasattr(object, "mask")) {
    to_array(op, object);  // Throws if a masked array hides it.
  }
  // One that is out of range is clipped, and then refused as any other that is too large.
  const std::int64_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

Shape to_integers(Name op, py::handle object) {
  if (PyLong_Check(object.ptr())) return {to_integer(op, object)};
  if (PyObject_Length(object.ptr()) < 0) {
    PyErr_Clear();
    return {to_integer(op, object)};
  }
  Shape integers;
  for (const py::handle item : object) integers.push_back(to_integer(op, item));
  return integers;
}

Axes to_axes(Name op, py::handle object) {
  return object.is_none() ? Axes() : Axes(to_integers(op, object));
}

Side to_side(Name op, py::handle side) {
  const auto name = py::str(side).cast<std::string>();
  if (name == "right") return Side::right;
  if (name == "left") return Side::left;
  fail<ValueError>(op, ": side must be 'right' or 'left', got '", name, "'.");
}

DType to_dtype(Name op, py::handle object) {
  if (const auto* own = instance_of<DTypeObject>(object)) return own->dtype;
  const auto name = helper("serrate._convert", "dtype_name")(object).cast<std::string>();
  for (int i = 0; i <= static_cast<int>(DType::float64); ++i) {
    if (name == name_of(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  fail<TypeError>(
      op, ": serrate has no dtype ", name,
      ". It has bool, integers of 8 to 64 bits, float16, bfloat16, float32 and float64.");
}

Device to_device(Name op, py::handle object) {
  const bool is_torch = Name(Py_TYPE(object.ptr())->tp_name) == "torch.device";
  if (!PyUnicode_Check(object.ptr()) && !is_torch && !py::hasattr(object, "_framework")) {
    refuse(op, "a device or its name", object);
  }
  return device(py::str(object).cast<std::string>());
}

}  // namespace serrate::python
