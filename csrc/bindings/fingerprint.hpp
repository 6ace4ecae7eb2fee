// Everything that a call of a Python function can depend on, apart from its arrays' sizes and
// elements. Two calls with equal fingerprints record the same graph, so the second need not.
//
// It is found by walking from the arguments and the function, through globals, closures, containers
// and those attributes that any code on the way names. `serrate._tracing.purity` says what each
// kind of object depends on. Whatever it does not vouch for makes the call opaque: it has no
// fingerprint.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "bindings/leaves.hpp"

namespace serrate::python {

struct Fingerprint {
  std::vector<std::int64_t> words;
  bool is_opaque = false;
  bool has_foreign_arguments = false;  // Another library's arrays.

  detail::Values leaves;
  std::size_t argument_count = 0;   // The first leaves are in the arguments.
  std::vector<py::object> objects;  // All that were reached and whose identity matters, in order.
  detail::SmallVector<py::object, 8> named;  // Those whose addresses are among the words.

  py::object key() const;  // Bytes, or None if it is opaque.
};

// Takes the fingerprints of one function's calls. It learns which attributes its code names.
struct Fingerprinter {
  struct Code {
    py::object code;
    py::object globals;  // As `purity.names_in` gives them.
  };

  Fingerprinter();
  Fingerprint take(py::handle function, py::handle args, py::handle kwargs);
  // Whether any of them was new.
  bool add_attributes(py::handle names);

  std::int64_t budget = 0;  // Beyond the arguments, it gives up after about this many objects.
  std::size_t usual_objects =
      0;  // As many as the last walk reached, for which the next makes room.
  std::unordered_map<PyObject*, Code> codes;
  py::set attributes;
  std::vector<py::object> listed_attributes;
};

}  // namespace serrate::python
