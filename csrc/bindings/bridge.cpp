#include "bindings/bridge.hpp"

#include <pybind11/stl.h>

#include <unordered_set>
#include <utility>

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "program/engine.hpp"
#include "serrate/dlpack.hpp"

namespace serrate::python {
namespace {

namespace dlpack = detail::dlpack;
using detail::Value;

thread_local Visit* innermost_visit = nullptr;

// Interned once, since a lookup by text costs more than the rest of taking a tensor.
struct AttributeNames {
  py::str is_neg = interned("is_neg");
  py::str storage = interned("untyped_storage");
  py::str requires_grad = interned("requires_grad");
  py::str is_inference = interned("is_inference");
  py::str version = interned("_version");
  py::str call = interned("_call");

  static py::str interned(const char* text) {
    return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(text));
  }
  static const AttributeNames& get() {
    static const auto* const names =
        new AttributeNames;  // Python may end before a destructor runs.
    return *names;
  }
};

py::object call_method(py::handle object, py::handle name) {
  PyObject* result = PyObject_CallMethodNoArgs(object.ptr(), name.ptr());
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::tuple tuple_of(const detail::Dims& numbers) {
  py::tuple tuple(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) tuple[i] = numbers[i];
  return tuple;
}

// Null if it has no memory that can be shared as it is.
py::object shared_with(const dlpack::ExchangeApi& api, py::handle tensor, bool read_only) {
  const AttributeNames& names = AttributeNames::get();
  struct Held : dlpack::Versioned {
    std::function<void()> release;
  };
  auto held = std::make_unique<Held>();
  dlpack::Tensor& view = held->tensor;
  if (api.view_of(tensor.ptr(), &view) != 0) {
    PyErr_Clear();
    return {};
  }
  const bool is_empty = std::find(view.shape, view.shape + view.ndim, 0) != view.shape + view.ndim;
  if ((view.data == nullptr && !is_empty) || call_method(tensor, names.is_neg).ptr() == Py_True) {
    return {};
  }
  held->major = dlpack::kMajor;
  held->flags = read_only ? dlpack::kReadOnly : 0;
  held->deleter = [](dlpack::Versioned* self) {
    const std::unique_ptr<Held> owned(static_cast<Held*>(self));
    owned->release();
  };
  // Hold the storage rather than the tensor: `set_` may swap a tensor's storage, and holding the
  // tensor would keep its autograd graph alive.
  held->release = keeping_alive(call_method(tensor, names.storage));
  const auto borrow = [&] {
    return from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(held.get()));
  };
  try {
    const Tensor x = view.device_type == dlpack::kCpu ? borrow() : without_gil(borrow);
    (void)held.release();  // NOLINT(*-unused-return-value): x owns it now.
    return wrap(x);
  } catch (const Error&) {
    held->release();
    throw;
  }
}

template <class Items, class Test>
bool is_each(const Items& items, const Test& test) {
  return std::all_of(items.begin(), items.end(), test);
}

// If so, the first result in that memory needs no copy to be fresh.
bool only_results_hold(const detail::ValuePtr& result, const detail::Values& results) {
  if (result->buffer.use_count() <= 1) return true;
  std::unordered_set<const Value*> holders;
  for (const detail::ValuePtr& each : results) {
    if (each->buffer == result->buffer) holders.insert(each.get());
  }
  return result->buffer.use_count() <= std::ssize(holders);
}

// A tensor, or a tuple of them, is the result of most calls and of all backward passes. It needs no
// help from Python.
py::object finished(const Library& library, Visit& visit, py::handle fused, const Call* call,
                    py::handle result, bool fresh) {
  const bool is_one = is_exactly<Tensor>(result);
  const bool is_flat = is_one || (PyTuple_CheckExact(result.ptr()) &&
                                  is_each(result.cast<py::tuple>(), is_exactly<Tensor>));
  py::list arrays;
  if (is_one) {
    arrays.append(result);
  } else {
    arrays = py::list(is_flat ? result.cast<py::object>() : library.arrays_of(result));
  }
  py::sequence outputs = visit.give(arrays, fresh);
  for (std::size_t i = 0; call != nullptr && call->has_writes() && i < visit.leaves.size(); ++i) {
    if (call->has_written(value_of_leaf(visit.leaves[i])->buffer.get())) {
      library.written(visit.tensors[i]);
    }
  }
  if (call != nullptr && !visit.differentiated.empty()) {
    const py::tuple program = visit.program(fused, *call, arrays);
    if (!arrays.empty()) {
      outputs = library.attach(program, outputs, visit.give_saved(*call, arrays), *visit.tensors);
    }
  }
  if (is_flat && is_each(outputs, [](py::handle each) { return !PyTuple_Check(each.ptr()); })) {
    return is_one ? py::object(outputs[0]) : py::tuple(outputs);
  }
  return library.rebuild(result, outputs, py::cast(&visit, py::return_value_policy::reference));
}

py::object call_from(const Library& library, py::handle fused, const py::tuple& args,
                     py::handle kwargs, bool differentiates, bool fresh, bool reports_faults) {
  Visit visit(library, differentiates);
  visit.reports_faults = reports_faults;
  const Visit::Entered entered(visit);
  py::tuple given(args.size());
  for (std::size_t i = 0; i < args.size(); ++i) {
    const py::object leaf = visit.take(args[i]);
    given[i] = leaf ? leaf : py::object(args[i]);
  }
  const py::tuple done =
      fused.attr(AttributeNames::get().call)(given, kwargs, visit.differentiated);
  const Call* call = done[0].is_none() ? nullptr : done[0].cast<const Call*>();
  return finished(library, visit, fused, call, done[1], fresh);
}

}  // namespace

Visit* Visit::current() { return innermost_visit; }

Visit::Entered::Entered(Visit& visit)
    : scope_(visit),
      outer_(std::exchange(innermost_visit, &visit)),
      outer_allocator_(std::exchange(detail::result_allocator(), &visit)) {}

Visit::Entered::~Entered() {
  innermost_visit = outer_;
  detail::result_allocator() = outer_allocator_;
}

py::object Visit::take(py::handle object) {
  auto* const tensor_type = reinterpret_cast<PyTypeObject*>(library_.tensor_type.ptr());
  if (PyObject_TypeCheck(object.ptr(), tensor_type) == 0) return {};
  if (const auto found = taken_.find(object.ptr()); found != taken_.end()) {
    return found->second.second;
  }
  const py::handle type = py::type::handle_of(object);
  const bool is_plain = std::any_of(library_.plain_types.begin(), library_.plain_types.end(),
                                    [type](py::handle each) { return each.is(type); });
  py::object leaf = is_plain ? take_plain(object, false) : py::none();
  if (leaf.is_none()) {
    leaf = library_.prepare(py::cast(this, py::return_value_policy::reference), object);
  }
  taken_[object.ptr()] = {py::reinterpret_borrow<py::object>(object), leaf};
  return leaf;
}

py::object Visit::take_plain(py::handle tensor, bool read_only) {
  py::object leaf = shared_with(*library_.api, tensor, read_only);
  if (!leaf) return py::none();
  tensors.append(tensor);
  leaves.append(leaf);
  if (differentiates_ && tensor.attr(AttributeNames::get().requires_grad).ptr() == Py_True) {
    differentiated.append(leaf);
  }
  if (is_recording_) note_version(tensor);
  return leaf;
}

void Visit::note_version(py::handle tensor) {
  const AttributeNames& names = AttributeNames::get();
  if (call_method(tensor, names.is_inference).ptr() == Py_True) return;  // It has no version.
  versions_.emplace_back(tensor, tensor.attr(names.version));
}

void Visit::start_recording() {
  is_recording_ = true;
  for (const py::handle tensor : tensors) note_version(tensor);
}

void Visit::check_unchanged() {
  is_recording_ = false;
  for (const auto& [tensor, version] : std::exchange(versions_, {})) {
    if (version.equal(py::getattr(tensor, AttributeNames::get().version))) continue;
    detail::fail<TraceError>(
        "serrate.torch.function: the function had PyTorch write to a tensor that it had given to "
        "serrate, whose ops run only once it has returned. Write to the tensor outside.");
  }
}

py::tuple Visit::program(py::handle fused, const Call& call, const py::list& results) const {
  if (call.has_stored(differentiated, results)) {
    detail::fail<TraceError>(
        "serrate.torch.function: the function stored a value that needs a gradient, or returned it "
        "inside an object, where PyTorch would lose that gradient. Return it in a tuple, list, "
        "dict or dataclass, or store stop_gradient(x).");
  }
  py::list arguments = nested.empty() ? leaves : py::list(py::tuple(leaves));
  py::tuple indices(nested.size());
  for (std::size_t i = 0; i < nested.size(); ++i) {
    const py::tuple each = nested[i];
    arguments.append(each[0]);
    indices[i] = py::make_tuple(each[1], each[2]);
  }
  auto [function, captured] = call.function(arguments, results);
  for (detail::ValuePtr& each : captured) {  // Nothing would notice a write to these.
    if (std::ranges::find(borrowed_, each) != borrowed_.end()) each = share(copied(*each));
  }
  return py::make_tuple(fused, py::make_tuple(std::move(function), leaves.size(), indices),
                        leaves_of(captured));
}

std::uintptr_t Visit::stream(Device device) {
  void* handle = nullptr;
  if (library_.api->current_stream(dlpack::kCuda, device.index, &handle) != 0) {
    const py::gil_scoped_acquire gil;
    throw py::error_already_set();
  }
  return reinterpret_cast<std::uintptr_t>(handle);
}

std::shared_ptr<void> Visit::allocate(Device device, std::size_t bytes) {
  auto size = static_cast<std::int64_t>(std::max<std::size_t>(bytes, 1));
  dlpack::Tensor wanted{.device_type = dlpack::kCuda,
                        .device_id = device.index,
                        .ndim = 1,
                        .code = dlpack::kUInt,
                        .bits = 8,
                        .lanes = 1,
                        .shape = &size};
  dlpack::Versioned* made = nullptr;
  std::string reason;
  const auto explain = [](void* text, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(text) = message;
  };
  if (library_.api->allocate(&wanted, &made, &reason, explain) != 0) {
    detail::fail<MemoryError>("cannot allocate ", bytes, " bytes on ", device, ": ", reason);
  }
  return {static_cast<std::byte*>(made->tensor.data) + made->tensor.byte_offset,
          [made](void* /*data*/) { made->deleter(made); }};
}

// What DLPack allocates comes back as a tensor over foreign memory, which `record_stream` ignores.
detail::BufferPtr Visit::allocate_result(const Value& spec) {
  const Value rows = flat(spec);
  dlpack::Tensor view{};
  std::function<void()> release;
  py::handle tensor;
  {
    const py::gil_scoped_acquire gil;
    const py::object made = library_.empty(tuple_of(rows.shape), tuple_of(rows.strides),
                                           static_cast<int>(rows.dtype), rows.device.index);
    if (library_.api->view_of(made.ptr(), &view) != 0) throw py::error_already_set();
    release = keeping_alive(tensor = made);
  }
  detail::BufferPtr buffer =
      detail::engine_of(rows.device)
          .borrow(static_cast<std::byte*>(view.data) + view.byte_offset,
                  element_count(rows) * size_of(rows.dtype), std::move(release));
  made_.push_back({buffer, tensor, rows.shape, rows.strides});
  return buffer;
}

// The library's tensor that owns a value's memory, or null. `exact` is set too if this call
// allocated that tensor, with the value's own shape and strides.
py::object Visit::owner_of(const Value& value, py::object& exact) {
  for (const auto& [buffer, tensor] : given_) {
    if (buffer == value.buffer.get()) return tensor;
  }
  for (const Made& made : made_) {
    if (made.buffer.lock() != value.buffer) continue;
    auto tensor = py::reinterpret_borrow<py::object>(made.tensor);
    if (value.offset == 0 && value.shape == made.shape && value.strides == made.strides) {
      exact = tensor;
    }
    return tensor;
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (value_of_leaf(leaves[i])->buffer == value.buffer) return tensors[i];
  }
  return {};
}

py::object Visit::give_one(Value value, bool fresh, bool is_alone) {
  const bool is_plain = value.access == detail::Mutability::writable &&
                        std::ranges::all_of(value.strides, [](auto each) { return each >= 0; });
  py::object result;
  const py::object owner = is_plain ? owner_of(value, result) : py::object();
  if (result && (is_alone || !fresh)) {
    given_.emplace_back(value.buffer.get(), result);
    return result;
  }
  dlpack::Tensor view{};
  if (owner && !fresh && element_count(value) > 0 &&
      library_.api->view_of(owner.ptr(), &view) == 0) {
    const std::byte* start = static_cast<std::byte*>(view.data) + view.byte_offset;
    if (value.memory().address() >= start) {
      return py::make_tuple(owner, tuple_of(value.shape), tuple_of(value.strides),
                            (value.memory().address() - start) / size_of(value.dtype));
    }
  }
  if (value.device.framework == Framework::opencl) {
    detail::fail<BufferError>("serrate.torch.function: PyTorch cannot hold a result on ",
                              value.device, ". Move it with .to('cpu').");
  }
  const bool shares = is_plain && !owner && value.device == cpu() && (is_alone || !fresh);
  if (!shares) {
    value = without_gil([&] { return copied(value); });
    if (value.device != cpu()) return owner_of(value, result);
  }
  const detail::Buffer* buffer = value.buffer.get();
  void* made = nullptr;
  DLManagedTensorVersioned* managed = to_dlpack(Array(share(std::move(value))));
  if (library_.api->to_object(reinterpret_cast<dlpack::Versioned*>(managed), &made) != 0) {
    throw py::error_already_set();
  }
  result = py::reinterpret_steal<py::object>(static_cast<PyObject*>(made));
  return given_.emplace_back(buffer, result).second;
}

py::list Visit::give(const py::list& results, bool fresh) {
  const detail::Values values = values_of(results);
  py::list given;
  for (const detail::ValuePtr& value : values) {
    detail::check_exportable("serrate.torch.function", *value);
    given.append(
        give_one(flat(*value), fresh, value->offset == 0 && only_results_hold(value, values)));
  }
  return given;
}

py::list Visit::give_saved(const Call& call, const py::list& results) {
  py::list given;
  for (const detail::ValuePtr& saved : call.saved()) {
    if (saved->device.framework == Framework::opencl) return py::list();
    // It is a view of a result that has its memory, so that the library notices a write to that.
    const auto holds_part = [&saved](const detail::ValuePtr& result) {
      return result->buffer == saved->buffer && element_count(*result) != element_count(*saved);
    };
    given.append(give_one(*saved, std::ranges::any_of(values_of(results), holds_part), false));
  }
  return given;
}

void bind_bridge(py::module_& parent) {
  py::module_ module = parent.def_submodule("_bridge");
  py::module_::import("sys").attr("modules")["serrate._bridge"] = module;
  const auto make = [](const py::capsule& api, py::object tensor_type, py::tuple plain_types,
                       const py::kwargs& hooks) {
    const auto* table = api.get_pointer<dlpack::ExchangeApi>();
    if (table->major != dlpack::kMajor) {
      detail::fail<BufferError>("serrate.torch: needs DLPack 1.x, got ", table->major, ".x.");
    }
    return Library{
        table,           std::move(plain_types), std::move(tensor_type), hooks["prepare"],
        hooks["empty"],  hooks["written"],       hooks["attach"],        hooks["arrays_of"],
        hooks["rebuild"]};
  };
  py::class_<Library>(module, "Library", py::is_final())
      .def(py::init(make), "api"_a, "tensor_type"_a, "plain_types"_a)
      .def("call", call_from, "fused"_a, "args"_a, "kwargs"_a, "differentiates"_a, "fresh"_a,
           "reports_faults"_a);
  py::class_<Visit>(module, "Visit", py::is_final())
      .def_readonly("tensors", &Visit::tensors)
      .def_readonly("differentiated", &Visit::differentiated)
      .def_readonly("nested", &Visit::nested)
      .def("take_plain", &Visit::take_plain, "tensor"_a, "read_only"_a)
      .def("give", &Visit::give, "leaves"_a, "fresh"_a);
  module.def(
      "take",
      [](py::handle object) -> py::object {
        Visit* visit = Visit::current();
        py::object leaf = visit != nullptr ? visit->take(object) : py::object();
        return leaf ? leaf : py::none();
      },
      "x"_a);
}

}  // namespace serrate::python
