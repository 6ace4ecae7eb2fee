// Defining public functions, with signatures that `help` and `inspect.signature` can read.
//
// pybind11's own signatures, "f(x: object, n: object = 1) -> object", are turned off. Python reads
// only a docstring that opens with "f(x, n=1)\n--\n\n", so these helpers write that.
#pragma once

#include <pybind11/pybind11.h>

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace serrate::python {

namespace py = pybind11;

// Built from what `module.def` would take.
struct Signature {
  struct Parameter {
    py::object name;      // Interned.
    py::object fallback;  // Null if an argument is required.
  };

  static constexpr std::size_t kMostParameters = 10;

  void add(const py::arg& required);
  void add(const py::arg_v& optional);
  void add(py::pos_only /*marker*/) { first_named = parameters.size(); }
  void add(py::kw_only /*marker*/) { most_positions = parameters.size(); }
  void add(const char* text) { doc = text; }

  std::string docstring() const;

  std::string name;
  std::vector<Parameter> parameters;
  std::size_t first_named = 0;
  std::size_t most_positions = kMostParameters;
  std::string doc;
};

// A built-in function of `module`, which calls `by_position` with an argument for each parameter.
py::object with_keywords(const py::module_& module, Signature signature, py::object by_position);

// For a function that is often called with keywords. pybind11 interns the name of every parameter
// on each such call, which is a fifth of a small op's time. This matches names that were interned
// once, and gives pybind11 positional arguments only.
template <class Function, class... Extra>
void define(py::module_& module, const char* name, const Function& function,
            const Extra&... extra) {
  static_assert((std::is_base_of_v<py::arg, Extra> + ...) <= Signature::kMostParameters);
  Signature signature = {.name = name};
  (signature.add(extra), ...);
  module.attr(name) =
      with_keywords(module, std::move(signature), py::cpp_function(function, py::name(name)));
}

template <class... Extra>
std::string docstring_of(const char* name, const Extra&... extra) {
  Signature signature = {.name = name};
  (signature.add(extra), ...);
  return signature.docstring();
}

// `module.def`, `type.def` and `type.def_static`. The last docstring given is the one that counts.
template <class Function, class... Extra>
void def_with_signature(py::module_& module, const char* name, const Function& function,
                        const Extra&... extra) {
  module.def(name, function, extra..., docstring_of(name, extra...).c_str());
}

template <class... Types, class Function, class... Extra>
void def_with_signature(py::class_<Types...>& type, const char* name, const Function& function,
                        const Extra&... extra) {
  type.def(name, function, extra..., docstring_of(name, py::arg("self"), extra...).c_str());
}

template <class... Types, class Function, class... Extra>
void def_static_with_signature(py::class_<Types...>& type, const char* name,
                               const Function& function, const Extra&... extra) {
  type.def_static(name, function, extra..., docstring_of(name, extra...).c_str());
}

// Makes a function of the module a method of a class too.
inline void add_as_method(const py::module_& module, const char* name, py::handle owner) {
  owner.attr(name) =
      py::reinterpret_steal<py::object>(PyInstanceMethod_New(module.attr(name).ptr()));
}

}  // namespace serrate::python
