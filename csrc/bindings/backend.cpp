// What the Backend layer needs of the core: hardware, marks and users' kernels.
#include <pybind11/stl.h>

#include "bindings/convert.hpp"
#include "core/settings.hpp"
#include "core/value.hpp"
#include "graph/trace.hpp"
#include "ops/user_kernel.hpp"
#include "program/engine.hpp"

namespace serrate::python {
namespace {

using detail::engine_of;

struct MarkObject {
  Device device;
  detail::MarkPtr mark;
};

struct KernelObject {
  Device device;
  std::string name;
  std::shared_ptr<const detail::UserKernel> kernel;
};

struct ModuleObject {
  Device device;
  std::unique_ptr<const detail::UserModule> module;
};

py::list list_frameworks() {
  py::list all;
  for (const FrameworkInfo& framework : without_gil(frameworks)) {
    py::list hardware;
    for (const auto& [name, kind, memory, compute_units, device] : framework.hardware) {
      hardware.append(py::make_tuple(name, kind, memory, compute_units, wrap(device)));
    }
    all.append(py::make_tuple(framework.name, framework.available, framework.reason, hardware));
  }
  return all;
}

MarkObject new_mark(py::handle given) {
  const Device device = to_device("mark", given);
  return {device, without_gil([&] { return engine_of(device).mark(); })};
}

// A device can wait for its own events. For another device's, the host has to block.
void follow(const MarkObject& self, py::handle given) {
  const Device device = to_device("follow", given);
  without_gil(
      [&] { device == self.device ? engine_of(device).follow(*self.mark) : self.mark->wait(); });
}

ModuleObject compile(py::handle given, const std::string& source) {
  const Device device = to_device("Binary", given);
  return {device, without_gil([&] { return engine_of(device).compile(source); })};
}

std::optional<KernelObject> find_kernel(const ModuleObject& self, const std::string& name) {
  auto kernel = without_gil([&] { return self.module->kernel(name); });
  if (!kernel) return {};
  return KernelObject{self.device, name, std::move(kernel)};
}

// A scalar comes as (dtype, bits).
void launch(const KernelObject& self, const py::list& given, py::handle groups,
            py::handle group_size) {
  std::vector<detail::UserArgument> arguments;
  for (const py::handle each : given) {
    if (py::isinstance<py::tuple>(each)) {
      const auto pair = each.cast<py::tuple>();
      arguments.emplace_back(
          detail::TypedScalar{to_dtype(self.name, pair[0]), pair[1].cast<std::uint64_t>()});
    } else {
      arguments.emplace_back(to_tensor(self.name, each));
    }
  }
  const detail::UserLaunch call = {self.name, self.device, to_integers(self.name, groups),
                                   to_integers(self.name, group_size), arguments};
  without_gil([&] { detail::launch_user_kernel(*self.kernel, call); });
}

py::object read_only(const Tensor& x) {
  detail::Value view = *value_of(x);
  view.access = detail::Mutability::read_only;
  return wrap(Array(share(std::move(view))));
}

}  // namespace

void bind_backend(py::module_& parent) {
  py::module_ module = parent.def_submodule("_runtime");
  py::module_::import("sys").attr("modules")["serrate._runtime"] = module;

  py::class_<MarkObject>(module, "Mark", py::is_final())
      .def(py::init(&new_mark), "device"_a)
      .def("reached", [](const MarkObject& self) { return self.mark->reached(); })
      .def("wait", [](const MarkObject& self) { without_gil([&] { self.mark->wait(); }); })
      .def("precede", follow, "device"_a)
      .def(
          "seconds_since",
          [](const MarkObject& self, const MarkObject& earlier) {
            return self.mark->seconds_since(*earlier.mark);
          },
          "earlier"_a);
  py::class_<KernelObject>(module, "Kernel", py::is_final())
      .def("launch", launch, "arguments"_a, "groups"_a, "group_size"_a);
  py::class_<ModuleObject>(module, "Module", py::is_final())
      .def(py::init(&compile), "device"_a, "source"_a)
      .def("kernel", find_kernel, "name"_a);

  module.def("frameworks", list_frameworks);
  module.def("read_only", read_only, "x"_a);
  module.def("thread_override", [] { return detail::thread_override(); });
  module.def("override_threads", [](int count) { detail::thread_override() = count; }, "count"_a);
  module.attr("MAX_THREADS") = detail::kMaxThreads;
}

}  // namespace serrate::python
