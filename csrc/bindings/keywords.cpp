#include "bindings/keywords.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace serrate::python {
namespace {

// Lives as long as the process, as the module does.
struct Keyworded {
  Signature signature;
  py::object by_position;
  std::string doc;
  PyMethodDef method = {};
};

using Given = std::array<PyObject*, Signature::kMostParameters>;

// The number of parameters if none has that name.
std::size_t parameter_index(const Signature& signature, PyObject* keyword) {
  const auto& all = signature.parameters;
  const auto named = std::span(all).subspan(signature.first_named);
  auto found = std::ranges::find(named, keyword, [](const auto& each) { return each.name.ptr(); });
  if (found == named.end()) {  // A keyword that was computed may not be interned.
    found = std::ranges::find_if(named, [keyword](const auto& each) {
      return PyUnicode_Compare(each.name.ptr(), keyword) == 0;
    });
  }
  return signature.first_named + (found - named.begin());
}

// Whether it is a flag to pybind11: None, or a number, but not a string or a list.
bool is_truth(PyObject* value) {
  const PyNumberMethods* number = Py_TYPE(value)->tp_as_number;
  return number != nullptr && number->nb_bool != nullptr;
}

template <class... Values>
bool reject(const char* format, const Signature& signature, Values... values) {
  PyErr_Format(PyExc_TypeError, format, signature.name.c_str(), values...);
  return false;
}

// False, with Python's error set, if the arguments do not fit.
bool put_in_order(const Signature& signature, PyObject* const* arguments, std::size_t positions,
                  PyObject* keywords, Given& given) {
  const auto& parameters = signature.parameters;
  if (positions > signature.most_positions) {
    return reject("%s: at most %zu of its arguments may be given by position, got %zu.", signature,
                  signature.most_positions, positions);
  }
  std::copy_n(arguments, positions, given.begin());
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, i);
    const std::size_t index = parameter_index(signature, keyword);
    if (index == parameters.size()) return reject("%s: it has no keyword %R.", signature, keyword);
    if (given[index] != nullptr) return reject("%s: %R is given twice.", signature, keyword);
    given[index] = arguments[positions + i];
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    if (given[i] == nullptr) {
      if (!fallback) return reject("%s: the argument %R is missing.", signature, name.ptr());
      given[i] = fallback.ptr();
    } else if (fallback && PyBool_Check(fallback.ptr()) && !is_truth(given[i])) {
      return reject("%s: %U must be a bool, got %s.", signature, name.ptr(),
                    Py_TYPE(given[i])->tp_name);
    }
  }
  return true;
}

Keyworded*& state_of(PyObject* holder) {
  return *static_cast<Keyworded**>(PyModule_GetState(holder));
}

PyObject* call_by_position(PyObject* holder, PyObject* const* arguments, Py_ssize_t positions,
                           PyObject* keywords) {
  const Keyworded& function = *state_of(holder);
  Given given = {};
  if (!put_in_order(function.signature, arguments, positions, keywords, given)) return nullptr;
  return PyObject_Vectorcall(function.by_position.ptr(), given.data(),
                             function.signature.parameters.size(), nullptr);
}

py::object interned(const char* name) {
  PyObject* text = PyUnicode_InternFromString(name);
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(text);
}

}  // namespace

void Signature::add(const py::arg& required) {
  parameters.push_back({interned(required.name), {}});
}

void Signature::add(const py::arg_v& optional) {
  parameters.push_back({interned(optional.name), optional.value});
}

std::string Signature::docstring() const {
  std::string text = name + "(";
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto& [parameter, fallback] = parameters[i];
    if (i > 0) text += ", ";
    if (i == most_positions) text += "*, ";
    text += parameter.cast<std::string>();
    if (fallback) text += "=" + py::repr(fallback).cast<std::string>();
    if (i + 1 == first_named) text += ", /";
  }
  return text + ")\n--\n\n" + doc;
}

py::object with_keywords(const py::module_& module, Signature signature, py::object by_position) {
  // Python pickles and prints a built-in as a plain function only if its `self` is a module.
  static PyModuleDef holder_type = {PyModuleDef_HEAD_INIT, "serrate._function", nullptr,
                                    sizeof(Keyworded*)};
  const auto holder = py::reinterpret_steal<py::object>(PyModule_Create(&holder_type));
  if (!holder) throw py::error_already_set();

  signature.most_positions = std::min(signature.most_positions, signature.parameters.size());
  Keyworded& function =
      *(state_of(holder.ptr()) = new Keyworded{std::move(signature), std::move(by_position)});
  function.doc = function.signature.docstring();
  function.method = {function.signature.name.c_str(),
                     reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_by_position)),
                     METH_FASTCALL | METH_KEYWORDS, function.doc.c_str()};
  PyObject* made = PyCFunction_NewEx(&function.method, holder.ptr(), module.attr("__name__").ptr());
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

}  // namespace serrate::python
