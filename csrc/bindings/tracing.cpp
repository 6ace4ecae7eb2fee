// What serrate.fuse is built on. It passes flat lists of Tensors, Raggeds and Segments.
#include <pybind11/stl.h>

#include "bindings/leaves.hpp"
#include "graph/trace.hpp"

namespace serrate::python {
namespace {

using detail::Values;

struct RecipeObject {
  detail::RecipePtr recipe;
};

py::object replay_recipe(const RecipeObject& self, const py::list& leaves) {
  const Values arguments = values_of(leaves);
  const auto results = without_gil([&] {
    const detail::Untraced untraced;
    return detail::replay(*self.recipe, arguments);
  });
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
      .def(py::init([](detail::Graph& recorded) {
        RecipeObject made{detail::make_recipe(recorded)};
        recorded.examples.clear();  // They would keep the example's segments alive.
        return made;
      }))
      .def("replay", replay_recipe, "leaves"_a, py::pos_only());
  module.def("_explain", [](const py::function& function, const py::list& leaves) {
    return detail::explain(traceable(function), values_of(leaves));
  });
  module.def("_signature", signature_of);
  module.def("_is_tracing", detail::is_tracing);
  module.def("_is_stand_in", [](py::handle leaf) { return value_of_leaf(leaf)->trace != 0; });
  module.def("_exchange_scope", detail::exchange_scope);
}

}  // namespace serrate::python
