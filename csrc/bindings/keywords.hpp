// Functions that take keywords. pybind11 interns the name of every parameter on each call that has
// a keyword, which is a fifth of a small op's time. These match names that were interned once, and
// give pybind11 positions only.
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

  static constexpr std::size_t kMostParameters = 8;

  void add(const py::arg& required);
  void add(const py::arg_v& optional);
  void add(py::pos_only /*marker*/) { first_named = parameters.size(); }
  void add(py::kw_only /*marker*/) { most_positions = parameters.size(); }
  void add(const char* text) { doc = text; }

  std::string name;
  std::vector<Parameter> parameters;
  std::size_t first_named = 0;
  std::size_t most_positions = kMostParameters;
  std::string doc;
};

// A built-in function of `module`, which calls `by_position` with an argument for each parameter.
py::object with_keywords(const py::module_& module, Signature signature, py::object by_position);

template <class Function, class... Extra>
void define(py::module_& module, const char* name, const Function& function,
            const Extra&... extra) {
  static_assert((std::is_base_of_v<py::arg, Extra> + ...) <= Signature::kMostParameters);
  Signature signature = {.name = name};
  (signature.add(extra), ...);
  module.attr(name) =
      with_keywords(module, std::move(signature), py::cpp_function(function, py::name(name)));
}

// Makes a function of the module a method of a class too.
inline void add_as_method(const py::module_& module, const char* name, py::handle owner) {
  owner.attr(name) =
      py::reinterpret_steal<py::object>(PyInstanceMethod_New(module.attr(name).ptr()));
}

}  // namespace serrate::python
