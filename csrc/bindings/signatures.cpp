// Signatures for `help` and `inspect.signature`.
//
// pybind11 opens a docstring with "f(x: object, n: object = 1) -> object", which says little and
// which Python does not read. This rewrites it as "f(x, n=1)\n--\n\n", which Python does.
#include <cstdlib>
#include <cstring>
#include <string>

#include "bindings/convert.hpp"

namespace serrate::python {
namespace {

std::string without_types(std::string_view call) {
  std::string plain;
  bool in_type = false;
  int depth = 0;  // Of the brackets in a type, which may hold commas.
  for (std::size_t i = 0; i < call.size(); ++i) {
    const char c = call[i];
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
    if (c == ':') in_type = true;
    if (depth == 0 && (c == ',' || c == ')' || c == '=')) in_type = false;
    if (!in_type) plain += c;
    if (c == '=') ++i;  // The space after it.
  }
  return plain;
}

void rewrite(py::handle object) {
  const py::object function = py::getattr(object, "__func__", object);  // Of a method.
  if (PyCFunction_Check(function.ptr()) == 0) return;
  PyMethodDef& method = *reinterpret_cast<PyCFunctionObject*>(function.ptr())->m_ml;
  const std::string name = method.ml_name;
  if (name.empty() || name.starts_with('_')) return;  // Their parameters have no names.
  const std::string doc = method.ml_doc != nullptr ? method.ml_doc : "";
  const std::string first = doc.substr(0, doc.find('\n'));
  // A function that has two names, or is a method too, comes here again.
  const std::size_t arrow = first.rfind(" -> ");
  if (!first.starts_with(name + "(") || arrow == std::string::npos) return;

  std::string text = doc.substr(std::min(doc.size(), first.size() + 2));
  if (text.ends_with('\n')) text.pop_back();
  text.insert(0, without_types(first.substr(0, arrow)) + "\n--\n\n");
  // pybind11 owns the docstring, and frees it this way.
  std::free(const_cast<char*>(method.ml_doc));  // NOLINT(*-no-malloc, *-const-cast)
  method.ml_doc = strdup(text.c_str());
}

}  // namespace

void publish_signatures(py::handle scope) {
  for (const py::handle member : scope.attr("__dict__").attr("values")()) {
    if (PyType_Check(member.ptr()) != 0 && PyModule_Check(scope.ptr()) != 0) {
      publish_signatures(member);
    } else {
      rewrite(member);
    }
  }
}

}  // namespace serrate::python
