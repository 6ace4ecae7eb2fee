// What serrate.fuse is built on.
#include <pybind11/stl.h>

#include "bindings/bridge.hpp"
#include "bindings/call.hpp"
#include "bindings/fingerprint.hpp"
#include "bindings/recorded_function.hpp"
#include "graph/trace.hpp"
#include "program/engine.hpp"

namespace serrate::python {
namespace {

using detail::Form;
using detail::ValuePtr;
using detail::Values;

// A cached call. It replays the recorded graph for any later call with the same fingerprint,
// without running the Python function.
class Shortcut {
 public:
  // `results` are the objects that the call returned. Empty if the call cannot be cached.
  static std::optional<Shortcut> of(const Call& call, const Fingerprint& fingerprint,
                                    const py::list& results) {
    if (call.has_read_elements()) return {};
    Shortcut shortcut;
    shortcut.trace_ = call.trace();
    const auto leaf_at = index_by_address(fingerprint.leaves);
    for (const ValuePtr& input : call.given()) {
      const detail::Trace::InputUse use = call.trace()->uses[shortcut.leaves_.size()];
      const int leaf = shortcut.leaves_.emplace_back(leaf_at(input.get()));
      // An array that the function created and then returned or wrote to cannot be a cached
      // constant: each call needs its own.
      const bool is_seen = use.escapes || use.first_write >= 0;
      if (leaf < 0 && is_seen && input->form != Form::segments) return {};
      const bool is_scalar = input->form == Form::scalar;
      // An array created during CUDA graph capture has no values until that graph is launched.
      if (leaf < 0 && !is_scalar && detail::engine_of(input->device).is_capturing()) return {};
      shortcut.constants_.push_back(leaf >= 0   ? nullptr
                                    : is_scalar ? cacheable_scalar(input)
                                                : input);
    }
    const auto object_at =
        index_by(fingerprint.objects, [](const py::object& each) { return each.ptr(); });
    const auto output_at = index_by_address(call.outputs());
    for (const py::handle result : results) {
      const int object = object_at(result.ptr());
      const int output = object < 0 ? output_at(value_of_leaf(result).get()) : -1;
      if (object < 0 && output < 0) return {};
      shortcut.results_.emplace_back(object, output);
    }
    return shortcut;
  }

  // The results' objects, or None if a size that the function read has changed. `call_out` is set
  // if the call writes to an input or has arguments to differentiate.
  py::object replay(const Fingerprint& fingerprint, py::handle fused,
                    const py::list& differentiated, py::object& call_out) const {
    Values inputs = constants_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (leaves_[i] >= 0) inputs[i] = fingerprint.leaves.at(leaves_[i]);
    }
    auto call = std::make_unique<Call>(trace_, std::move(inputs));
    if (!call->finish(fused, differentiated)) return py::none();
    detail::SmallVector<py::object, 4> outputs(call->outputs().size(), {});
    py::list results;
    for (const auto& [object, output] : results_) {
      if (object < 0 && !outputs[output]) outputs[output] = leaf_of(call->outputs()[output]);
      results.append(object < 0 ? outputs[output] : fingerprint.objects.at(object));
    }
    if (trace_->write_count > 0 || !differentiated.empty()) call_out = py::cast(std::move(call));
    return results;
  }

 private:
  detail::TracePtr trace_;
  std::vector<int> leaves_;  // For each input, its index among the fingerprint's leaves, or -1.
  Values constants_;         // The inputs that are not such leaves.
  std::vector<std::pair<int, int>>
      results_;  // One of the fingerprint's objects, or else an output.
};

// Looks a call up in `shortcuts`, which maps a fingerprint to (Shortcut, result structure, ...)
// tuples. A hit returns (call or None, structure, results), and a miss returns the fingerprint.
py::object take_shortcut(Fingerprinter& reader, py::handle function, py::handle args,
                         py::handle kwargs, const py::dict& shortcuts, py::handle fused,
                         const py::list& differentiated) {
  Fingerprint fingerprint = reader.take(function, args, kwargs);
  if (PyObject* found = PyDict_GetItem(shortcuts.ptr(), fingerprint.key().ptr())) {
    for (const py::handle each : py::reinterpret_borrow<py::tuple>(found)) {
      const auto entry = py::reinterpret_borrow<py::tuple>(each);
      py::object call = py::none();
      const py::object results =
          entry[0].cast<const Shortcut&>().replay(fingerprint, fused, differentiated, call);
      if (!results.is_none()) return py::make_tuple(call, entry[1], results);
    }
  }
  return py::cast(std::move(fingerprint));
}

py::tuple record_call(const Fingerprint& fingerprint, py::handle function, py::handle args,
                      py::handle kwargs, const py::list& borrowed) {
  py::object result;
  const auto run_function = [&] {
    const detail::LastingMemory lasting;  // A shortcut may keep the constants that it makes.
    Visit* const visit = Visit::current();
    if (visit != nullptr) visit->start_recording();
    for (const py::handle leaf : borrowed) detail::note_borrowed(value_of_leaf(leaf));
    result =
        py::reinterpret_steal<py::object>(PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()));
    if (!result) throw py::error_already_set();
    if (visit != nullptr) visit->check_unchanged();
  };
  auto call = std::make_unique<Call>(
      run_function, std::span(fingerprint.leaves).first(fingerprint.argument_count));
  return py::make_tuple(std::move(call), result);
}

void bind_fingerprints(py::module_& module) {
  const auto is_same = [](const Fingerprint& self, const Fingerprint& other) {
    return !other.is_opaque && self.words == other.words && self.leaves == other.leaves &&
           std::ranges::equal(self.objects, other.objects,
                              [](py::handle a, py::handle b) { return a.is(b); });
  };
  py::class_<Fingerprint>(module, "Fingerprint", py::is_final())
      .def("key", &Fingerprint::key)
      .def("has_foreign_arguments",
           [](const Fingerprint& self) { return self.has_foreign_arguments; })
      .def("objects", [](const Fingerprint& self) { return self.objects; })
      .def(
          "named",
          [](const Fingerprint& self) { return std::vector(self.named.begin(), self.named.end()); })
      .def("is_same", is_same, "other"_a);
  py::class_<Fingerprinter>(module, "Fingerprinter", py::is_final())
      .def(py::init<>())
      .def_readwrite("budget", &Fingerprinter::budget)
      .def("take", &Fingerprinter::take, "function"_a, "args"_a, "kwargs"_a)
      .def("take_shortcut", take_shortcut, "function"_a, "args"_a, "kwargs"_a, "shortcuts"_a,
           "fused"_a, "differentiated"_a);
}

void bind_calls(py::module_& module) {
  py::class_<RecordedFunction>(module, "RecordedFunction", py::is_final())
      .def("__call__", &RecordedFunction::operator(), "arrays"_a)
      .def("saving", &RecordedFunction::saving)
      .def("saved_count", &RecordedFunction::saved_count)
      .def("text", &RecordedFunction::text)
      .def("has_owners", &RecordedFunction::has_owners);
  py::class_<detail::TraceCache>(module, "TraceCache", py::is_final())
      .def(py::init<>())
      .def("counts", [](const detail::TraceCache& self) {
        return py::make_tuple(self.hits.load(), self.misses.load());
      });
  py::class_<Call>(module, "Call", py::is_final())
      .def("__len__", [](const Call& self) { return self.trace()->graph.nodes.size(); })
      .def("is_first_of_trace", &Call::is_first_of_trace)
      .def("explain", &Call::explain)
      .def(
          "finish",
          [](Call& self, detail::TraceCache& cache, py::handle fused, const py::list& wanted) {
            self.find_trace(cache);
            self.finish(fused, wanted);
          },
          "cache"_a, "fused"_a, "differentiated"_a)
      .def("plan", &Call::plan, "cache"_a)
      .def("has_writes", &Call::has_writes)
      .def("has_stored", &Call::has_stored, "arguments"_a, "results"_a)
      .def("has_read_elements", &Call::has_read_elements)
      .def(
          "function",
          [](const Call& self, const py::list& arguments, const py::list& results) {
            auto [function, captured] = self.function(arguments, results);
            return py::make_tuple(std::move(function), leaves_of(captured));
          },
          "arguments"_a, "results"_a)
      .def("shortcut", Shortcut::of, "fingerprint"_a, "results"_a);
  py::class_<Shortcut>(module, "Shortcut", py::is_final());  // NOLINT(*-unused-raii)
  module.def("record_call", record_call, "fingerprint"_a, "function"_a, "args"_a, "kwargs"_a,
             "borrowed"_a);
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

  py::module_ recording = module.attr("_recording");
  bind_fingerprints(recording);
  bind_calls(recording);
  module.def("_is_tracing", detail::is_tracing);
  module.def("_is_stand_in", [](py::handle leaf) { return value_of_leaf(leaf)->trace != 0; });
  module.def("_exchange_scope", detail::exchange_scope);
}

}  // namespace serrate::python
