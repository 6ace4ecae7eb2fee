// Shows a primitive's attributes to Python, where gradient rules read them by name.
#pragma once

#include <pybind11/pybind11.h>

#include "graph/attrs.hpp"

namespace serrate::python {

// A named tuple with the members of the attributes' struct. Enums and sets of axes are integers.
pybind11::object named_tuple_of(const detail::Attrs& attrs);

template <class Integers>
pybind11::tuple tuple_of_ints(const Integers& integers) {
  pybind11::tuple all(integers.size());
  for (std::size_t i = 0; i < integers.size(); ++i) all[i] = integers[i];
  return all;
}

}  // namespace serrate::python
