// Leaves are the Tensors, Raggeds and Segments in a function's nested arguments and results.
#pragma once

#include "bindings/convert.hpp"
#include "graph/recipe.hpp"

namespace serrate::python {

template <class T>
bool is_exactly(py::handle object) {
  static const PyObject* const type = py::type::of<T>().ptr();
  return reinterpret_cast<PyObject*>(Py_TYPE(object.ptr())) == type;
}

inline bool is_leaf(py::handle object) {
  return is_exactly<Tensor>(object) || is_exactly<Ragged>(object) || is_exactly<Segments>(object);
}

inline detail::ValuePtr value_of_leaf(py::handle leaf) {
  if (is_exactly<Tensor>(leaf)) return value_of(leaf.cast<const Tensor&>());
  return is_exactly<Segments>(leaf) ? value_of(leaf.cast<const Segments&>())
                                    : value_of(to_array("fuse", leaf));
}

inline py::object leaf_of(const detail::ValuePtr& value) {
  return value->form == detail::Form::segments ? wrap(Segments(value)) : wrap(Array(value));
}

inline detail::Values values_of(const py::list& leaves) {
  detail::Values values;
  values.reserve(leaves.size());
  for (const py::handle leaf : leaves) values.push_back(value_of_leaf(leaf));
  return values;
}

inline py::list leaves_of(const detail::Values& values) {
  py::list leaves;
  for (const detail::ValuePtr& value : values) leaves.append(leaf_of(value));
  return leaves;
}

// Lets a graph hold a Python object, as the buffer of a scalar.
struct Owner final : detail::Buffer {
  explicit Owner(py::handle held) : object(held), release(keeping_alive(held)) {}
  ~Owner() override { release(); }

  py::handle object;
  std::function<void()> release;
};

inline detail::ValuePtr owner_value(py::handle object) {
  return detail::share({.form = detail::Form::scalar, .buffer = std::make_shared<Owner>(object)});
}

inline py::handle owner_in(const detail::Value& scalar) {
  return static_cast<const Owner&>(*scalar.buffer).object;
}

}  // namespace serrate::python
