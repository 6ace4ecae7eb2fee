// Leaves are the Tensors, Raggeds and Segments in a function's nested arguments and results.
#pragma once

#include "bindings/convert.hpp"
#include "graph/recipe.hpp"

namespace serrate::python {

inline detail::ValuePtr value_of_leaf(py::handle leaf) {
  return py::isinstance<Segments>(leaf) ? value_of(leaf.cast<const Segments&>())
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

inline detail::Traceable traceable(const py::function& function) {
  return [&function](const detail::Values& arguments) {
    return values_of(function(leaves_of(arguments)));
  };
}

}  // namespace serrate::python
