// The module itself: errors, dtypes, devices and settings.
#include "bindings/convert.hpp"
#include "core/settings.hpp"
#include "core/value.hpp"
#include "cuda/engine.hpp"
#include "program/engine.hpp"
#include "serrate/caller.hpp"

namespace serrate::python {
namespace {

template <class E>
void raise_as(PyObject* type) {
  static PyObject* const target = type;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const E& error) {
      PyErr_SetString(target, error.what());
    }
  });
}

// The latest translator is tried first, so bases come before what derives from them.
void bind_errors() {
  const auto own = [](const char* name) { return helper("serrate._errors", name).release().ptr(); };
  raise_as<Error>(PyExc_RuntimeError);
  raise_as<ValueError>(PyExc_ValueError);
  raise_as<TypeError>(PyExc_TypeError);
  raise_as<IndexError>(PyExc_IndexError);
  raise_as<OverflowError>(PyExc_OverflowError);
  raise_as<MemoryError>(PyExc_MemoryError);
  raise_as<BufferError>(PyExc_BufferError);
  raise_as<AxisError>(own("AxisError"));
  raise_as<DeviceMismatchError>(own("DeviceMismatchError"));
  raise_as<DeviceUnavailableError>(own("DeviceUnavailableError"));
  raise_as<TraceError>(own("TraceError"));
}

void bind_dtypes(py::module_& module) {
  const auto name = [](const DTypeObject& self) { return name_of(self.dtype); };
  auto dtype = published(
      py::class_<DTypeObject>(module, "DType", "The type of a tensor's elements.", py::is_final()));
  dtype.def_property_readonly("name", name, "Its name, such as 'float32'.")
      .def_property_readonly(
          "itemsize", [](const DTypeObject& self) { return size_of(self.dtype); },
          "The bytes in one element.")
      .def("__str__", name)
      .def("__reduce__", name)
      .def("__repr__",
           [](const DTypeObject& self) { return "serrate." + std::string(name_of(self.dtype)); });
  for (int i = 0; i <= static_cast<int>(DType::float64); ++i) {
    const auto each = static_cast<DType>(i);
    module.attr(py::str(name_of(each))) = wrap(each);
  }
  module.def("_dtype", [](py::handle given) { return wrap(to_dtype("dtype", given)); });
  module.def("_promote", [](py::handle a, py::handle b) {
    return wrap(result_type(to_dtype("result_type", a), to_dtype("result_type", b)));
  });
}

void bind_device_call(py::module_& module, const char* name, void (*action)(Device),
                      const char* doc) {
  const auto call = [name, action](py::handle device) {
    const Device target = to_device(name, device);
    without_gil([&] { action(target); });
  };
  def_with_signature(module, name, call, "device"_a, doc);
}

// For tests: `allocate(bytes)` gives an address, and an object that owns the memory there.
class PythonCaller final : public Caller {
 public:
  PythonCaller(std::uintptr_t stream, py::handle allocate) : stream_(stream), allocate_(allocate) {}

  std::uintptr_t stream(Device /*device*/) override { return stream_; }

  std::shared_ptr<void> allocate(Device /*device*/, std::size_t bytes) override {
    const py::gil_scoped_acquire gil;
    const py::tuple made = allocate_(bytes);
    auto* const data = reinterpret_cast<void*>(made[0].cast<std::uintptr_t>());
    return {data, [owner = py::object(made[1]).release()](void* /*data*/) {
              const py::gil_scoped_acquire held;
              owner.dec_ref();
            }};
  }

 private:
  std::uintptr_t stream_;
  py::handle allocate_;
};

py::object call_in_scope(py::handle function, std::uintptr_t stream, py::handle allocate,
                         bool reports_faults) {
  PythonCaller caller(stream, allocate);
  caller.reports_faults = reports_faults;
  const CallerScope scope(caller);
  return function();
}

void bind_devices(py::module_& module) {
  module.def("_device", [](py::handle given) { return wrap(to_device("device", given)); });
  module.def("_devices", [] {
    py::list found;
    for (const Device device : without_gil(devices)) found.append(wrap(device));
    return found;
  });
  module.def("_best_device", [] { return run(best_device); });
  module.def("_stats", [](py::handle device) {
    const Device target = to_device("stats", device);
    const Stats now = without_gil([&] { return stats(target); });
    return py::make_tuple(now.launches, now.compilations, now.transfers, now.bytes_in_use,
                          now.bytes_peak, now.bytes_cached);
  });
  module.def("_has_float64", [](py::handle given) {
    const Device device = to_device("dtypes", given);
    return without_gil([device] { return detail::engine_of(device).has_float64; });
  });
  bind_device_call(module, "synchronize", synchronize, "Wait for the work queued on a device.");
  bind_device_call(module, "empty_cache", empty_cache, "Give a device's pooled memory back.");
  bind_device_call(module, "reset_peak", reset_peak, "Restart bytes_peak from the bytes in use.");
  module.def("_current_stream", [](py::handle given) {
    const Device device = to_device("stream", given);
    return without_gil([device] { return detail::engine_of(device).current_stream(); });
  });
  module.def("_call_in_scope", call_in_scope);
  module.def("_enter_stream", detail::enter_stream);
  module.def("_leave_stream", detail::leave_stream);
  module.def("_write_count", [](py::handle x) {
    return value_of(to_tensor("SharedTensor", x))->buffer->version.load();
  });

  def_with_signature(module, "set_num_threads", set_num_threads, "count"_a,
                     "Set the most threads that one CPU op uses. No result depends on it.");
  def_with_signature(module, "get_num_threads", get_num_threads,
                     "The most threads that one CPU op uses.");
  def_with_signature(
      module, "cpu_isa", cpu_isa,
      "The CPU kernels in use: 'baseline', 'avx2', 'avx512', 'avx512_bf16' or 'amx'.");

  detail::cuda_engine::set_nvrtc_locator([](int major) {
    const py::gil_scoped_acquire gil;
    std::vector<std::string> paths;
    for (const py::handle path : helper("serrate._nvrtc", "locate")(major)) {
      paths.push_back(path.cast<std::string>());
    }
    return paths;
  });
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("_VERSION") = SERRATE_VERSION;
  module.attr("_MAX_RANK") = kMaxRank;
  module.attr("_MAX_RAGGED_AXES") = kMaxRaggedAxes;
  py::options options;
  options.disable_function_signatures();  // Docstrings open with ours. See keywords.hpp.
  bind_errors();
  bind_dtypes(module);
  bind_devices(module);
  Classes classes = bind_arrays(module);
  bind_ragged(module, classes);
  bind_elementwise(module, classes);
  bind_interop(module, classes);
  bind_array_lists(module);
  bind_reductions(module, classes);
  bind_norms(module);
  bind_creation(module);
  bind_random(module);
  bind_indexing(module);
  bind_linalg(module, classes);
  bind_tuples(module);
  bind_manipulation(module, classes);
  bind_recording(module);
  bind_attention(module);
  bind_nearest(module);
  bind_searching(module);
  bind_tracing(module);
  bind_backend(module);
  bind_bridge(module);
}

}  // namespace serrate::python
