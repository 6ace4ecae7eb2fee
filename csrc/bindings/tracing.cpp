// What serrate.fuse is built on. It passes flat lists of Tensors, Raggeds and Segments.
#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "graph/recipe.hpp"
#include "graph/trace.hpp"

namespace serrate::python {
namespace {

using detail::Values;

Values values_of(const py::list& leaves) {
  Values values;
  values.reserve(leaves.size());
  for (const py::handle leaf : leaves) {
    values.push_back(py::isinstance<Segments>(leaf) ? value_of(leaf.cast<const Segments&>())
                                                    : value_of(to_array("fuse", leaf)));
  }
  return values;
}

py::list leaves_of(const Values& values) {
  py::list leaves;
  for (const detail::ValuePtr& value : values) {
    leaves.append(value->form == detail::Form::segments ? wrap(Segments(value))
                                                        : wrap(Array(value)));
  }
  return leaves;
}

detail::Traceable traceable(const py::function& function) {
  return [&function](const Values& arguments) { return values_of(function(leaves_of(arguments))); };
}

struct RecipeObject {
  detail::RecipePtr recipe;
};

py::object replay_recipe(const RecipeObject& self, const py::list& leaves) {
  const Values arguments = values_of(leaves);
  const auto results = without_gil([&] { return detail::replay(*self.recipe, arguments); });
  return results ? py::object(leaves_of(*results)) : py::none();
}

py::bytes signature_of(const py::list& leaves) {
  detail::Signature signature;
  detail::append_signature(signature, values_of(leaves));
  return {reinterpret_cast<const char*>(signature.data()), signature.size() * sizeof(std::int64_t)};
}

template <class T>
py::class_<T> printable(py::module_& module, const char* name, const char* doc) {
  auto type = published(py::class_<T>(module, name, doc));
  type.def("__repr__", [](const T& self) { return to_string(self); });
  return type;
}

}  // namespace

void bind_tracing(py::module_& module) {
  printable<Kernel>(module, "Kernel", "One fused step.")
      .def_readonly("ops", &Kernel::ops, "What it computes, in order.")
      .def_readonly("over", &Kernel::over, "The shape that it covers, and the axes it reduces.")
      .def_readonly("stop", &Kernel::stop, "Why fusion ends here.");
  printable<Plan>(module, "Plan", "How a fused function runs.")
      .def_readonly("kernels", &Plan::kernels, "One entry per fused step.");

  py::class_<RecipeObject>(module, "_Recipe")
      .def(py::init([](const py::function& function, const py::list& leaves) {
        return RecipeObject{detail::make_recipe(traceable(function), values_of(leaves))};
      }))
      .def("replay", replay_recipe);
  module.def("_explain", [](const py::function& function, const py::list& leaves) {
    return detail::explain(traceable(function), values_of(leaves));
  });
  module.def("_signature", signature_of);
  module.def("_is_tracing", detail::is_tracing);
  module.def("_is_stand_in", [](py::handle leaf) {
    return values_of(py::list(py::make_tuple(leaf)))[0]->trace != 0;
  });
  module.def("_exchange_scope", detail::exchange_scope);
}

}  // namespace serrate::python
