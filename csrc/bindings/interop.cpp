// Sharing memory with other libraries: NumPy and DLPack.
#include <pybind11/numpy.h>

#include "bindings/bridge.hpp"
#include "core/dlpack.hpp"
#include "core/message.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate::python {
namespace {

namespace dlpack = detail::dlpack;
using detail::fail;
using detail::Mutability;

// Its owner may write to it at any time, and leave no mark.
void note_foreign(const Tensor& x) {
  detail::note_borrowed(value_of(x));
  if (Visit* visit = Visit::current()) visit->note_borrowed(value_of(x));
}

// The array is aligned and in native byte order, and `dtype` is its own.
Tensor borrow_array(const py::array& array, DType dtype) {
  BorrowOptions options{.strides = Shape(), .read_only = !array.writeable()};
  for (int axis = 0; axis < array.ndim(); ++axis) {
    options.strides->push_back(array.strides(axis) / size_of(dtype));
  }
  const std::function<void()> release = keeping_alive(array);
  try {
    return borrow(const_cast<void*>(array.data()), {array.shape(), array.shape() + array.ndim()},
                  dtype, {}, release, options);
  } catch (const Error&) {
    release();
    throw;
  }
}

// Takes over an array that nobody else has. Under a trace it is a constant.
py::object adopt_array(const py::array& array, py::handle own_dtype, py::handle dtype,
                       py::handle device) {
  const Tensor host = borrow_array(array, to_dtype("asarray", own_dtype));
  const DType wanted = to_dtype("asarray", dtype);
  const Device target = to_device("asarray", device);
  return run([&] {
    const detail::Untraced untraced;
    return detail::converted(host, wanted).to(target);
  });
}

// A tensor with no elements, made from no numbers and no dtype.
py::object make_untyped(py::handle shape, py::handle device) {
  const Shape sizes = to_integers("asarray", shape);
  const Device target = to_device("asarray", device);
  return run([&] {
    const detail::Untraced untraced;
    return detail::untyped(empty(sizes, DType::float32, target));
  });
}

py::capsule owner_of(const Array& x) {
  return py::capsule(new Array(x), [](void* held) { delete static_cast<Array*>(held); });
}

py::array to_numpy(Tensor x) {
  detail::check_real("numpy", *value_of(x));
  const bool sealed = value_of(x)->access == Mutability::sealed;
  const Array host = without_gil([&] {
    const detail::Untraced untraced;
    const Array own = sealed && x.device() == cpu() ? copy(x) : x.to(cpu());
    return own.dtype() == DType::bfloat16 ? astype(own, DType::float32) : own;
  });
  const detail::Value& value = *value_of(host);
  Shape strides;
  for (const std::int64_t stride : value.strides) strides.push_back(stride * size_of(value.dtype));
  py::array array(py::dtype(std::string(name_of(value.dtype))), host.shape(), strides,
                  value.memory().address(), owner_of(host));
  if (sealed || value.access != Mutability::writable) array.attr("setflags")("write"_a = false);
  return array;
}

// The elements' bytes in row-major order, on the host.
py::array raw_bytes(Tensor x) {
  detail::check_exportable("pickle", *value_of(x));
  detail::Value bytes = *value_of(without_gil([&] { return detail::on_host("pickle", x); }));
  bytes.shape = {x.element_count() * size_of(x.dtype())};
  bytes.strides = {1};
  bytes.offset *= size_of(x.dtype());
  bytes.dtype = DType::uint8;
  return to_numpy(Array(share(std::move(bytes))));
}

// The address of the elements in row-major order, and an owner that keeps them there even if the
// tensor is consumed. Unlike an export, it copies no offsets: Cython's views are const.
py::tuple pin(const std::string& op, Tensor x) {
  if (x.device() != cpu()) {
    fail<ValueError>(op, ": needs an array on the CPU, got one on ", x.device(),
                     ". Copy it with .to(serrate.cpu()).");
  }
  detail::check_exportable(op, *value_of(x));
  const Tensor host = without_gil([&] { return detail::on_host(op, x); });
  return py::make_tuple(owner_of(host), reinterpret_cast<std::uintptr_t>(host.data()));
}

py::object array_protocol(Tensor x, py::handle dtype, py::handle copy) {
  detail::check_exportable("NumPy", *value_of(x));
  if (x.device() != cpu()) {
    fail<TypeError>("asarray: NumPy cannot see a tensor on ", x.device(),
                    ". Call .numpy() to copy it to the host.");
  }
  if (copy.ptr() == Py_False && x.dtype() == DType::bfloat16) {
    fail<ValueError>("asarray: NumPy has no bfloat16, so it needs a copy in float32.");
  }
  if (copy.is_none()) return helper("numpy", "asarray")(to_numpy(x), dtype);
  return helper("numpy", "array")(to_numpy(x), dtype, "copy"_a = copy);
}

// A consumer renames a capsule when it takes the tensor over. If none did, the capsule frees it.
template <class Managed>
constexpr const char* kFresh =
    std::is_same_v<Managed, dlpack::Legacy> ? "dltensor" : "dltensor_versioned";

template <class Managed>
py::object capsule_of(Managed* managed) {
  const auto free_unused = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kFresh<Managed>) == 0) return;
    const py::error_scope pending;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>));
    unused->deleter(unused);
  };
  return py::reinterpret_steal<py::object>(PyCapsule_New(managed, kFresh<Managed>, free_unused));
}

// The same tensor in the other version's struct, which then owns the original.
template <class To, class From>
To* rewrapped(From* from) {
  auto* to = new To{};
  to->tensor = from->tensor;
  to->context = from;
  to->deleter = [](To* self) {
    auto* original = static_cast<From*>(self->context);
    if (original->deleter != nullptr) original->deleter(original);
    delete self;
  };
  return to;
}

py::tuple dlpack_device(const Array& x) {
  const Device device = x.device();
  const int kind = device.framework == Framework::cuda ? dlpack::kCuda : dlpack::kOpenCL;
  return py::make_tuple(device == cpu() ? dlpack::kCpu : kind, device.index);
}

// In DLPack's numbering None and 1 are the legacy stream, and -1 asks for no ordering.
std::optional<std::uintptr_t> consumer_stream(Device device, py::handle stream) {
  const std::int64_t handle = maybe(to_integer, "__dlpack__", stream).value_or(1);
  if (handle == -1) return {};
  if (handle <= 0 || (device == cpu() && !stream.is_none())) {
    fail<ValueError>("__dlpack__: ", handle, " is not a stream of ", device, ".");
  }
  return handle == 1 ? 0 : handle;
}

py::object export_dlpack(Tensor x, py::handle stream, py::handle max_version, py::handle dl_device,
                         const py::object& copy_given) {
  const bool versioned = !max_version.is_none() && max_version[py::int_(0)].cast<int>() >= 1;
  Device target = x.device();
  if (!dl_device.is_none() && !dlpack_device(x).equal(py::tuple(dl_device.cast<py::object>()))) {
    if (dl_device[py::int_(0)].cast<int>() != dlpack::kCpu) {
      fail<BufferError>("__dlpack__: a tensor on ", target,
                        " can be exported only there, or to "
                        "the CPU, not to ",
                        py::repr(dl_device).cast<std::string>(), ".");
    }
    target = cpu();
  }
  const Mutability access = value_of(x)->access;
  // The old struct cannot say that memory is read-only.
  const bool needs_copy = target != x.device() || access == Mutability::sealed ||
                          (access != Mutability::writable && !versioned);
  const bool copies = copy_given.is_none() ? needs_copy : static_cast<bool>(py::bool_(copy_given));
  if (needs_copy && !copies) {
    fail<BufferError>(
        "__dlpack__: copy=False, but a tensor is exported as a copy if it changes "
        "device, belongs to a Segments, or is read-only before DLPack 1.0.");
  }
  const bool may_copy = copy_given.is_none();
  const auto consumer = consumer_stream(target, stream);
  auto* managed = reinterpret_cast<dlpack::Versioned*>(without_gil([&] {
    detail::check_exportable("__dlpack__", *value_of(x));
    const detail::Untraced untraced;
    return to_dlpack(copies && target == x.device() ? copy(x) : x.to(target), consumer, may_copy);
  }));
  if (copies) managed->flags |= dlpack::kIsCopied;
  return versioned ? capsule_of(managed) : capsule_of(rewrapped<dlpack::Legacy>(managed));
}

py::object import_capsule(py::handle capsule, bool read_only) {
  const bool legacy = PyCapsule_IsValid(capsule.ptr(), kFresh<dlpack::Legacy>) != 0;
  if (!legacy && PyCapsule_IsValid(capsule.ptr(), kFresh<dlpack::Versioned>) == 0) {
    refuse("from_dlpack", "an unused DLPack capsule", capsule);
  }
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), PyCapsule_GetName(capsule.ptr()));
  std::unique_ptr<dlpack::Versioned> wrapper;
  if (legacy) {
    wrapper.reset(rewrapped<dlpack::Versioned>(static_cast<dlpack::Legacy*>(pointer)));
    wrapper->major = dlpack::kMajor;
    pointer = wrapper.get();
  }
  if (read_only) static_cast<dlpack::Versioned*>(pointer)->flags |= dlpack::kReadOnly;
  const Tensor x =
      without_gil([&] { return from_dlpack(static_cast<DLManagedTensorVersioned*>(pointer)); });
  (void)wrapper.release();  // NOLINT(*-unused-return-value): x owns it now.
  PyCapsule_SetName(capsule.ptr(), legacy ? "used_dltensor" : "used_dltensor_versioned");
  note_foreign(x);
  return wrap(x);
}

}  // namespace

void bind_interop(py::module_& module, Classes& classes) {
  def_with_signature(classes.tensor, "numpy", to_numpy,
                     "The values on the host: a view on the CPU. bfloat16 widens to float32.");
  classes.tensor.def("__array__", array_protocol, "dtype"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack__", export_dlpack, py::kw_only(), "stream"_a = py::none(),
           "max_version"_a = py::none(), "dl_device"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack_device__", dlpack_device)
      .def(
          "__arrow_c_array__",
          [](py::handle self, py::handle schema) {
            return helper("serrate._arrow", "export_array")(self, schema);
          },
          none("requested_schema"))
      .def("__array_function__",
           [](const py::args& args) { return helper("serrate._convert", "call_numpy")(*args); });
  const auto reduce = [](py::handle self, int protocol) {
    return helper("serrate._pickle", "reduce")(self, protocol);
  };
  classes.array.def("__reduce_ex__", reduce);
  classes.segments.def("__reduce_ex__", reduce);
  const auto duplicate = [](Array x) { return run([&] { return detail::typed_as(copy(x), x); }); };
  classes.array.def("__copy__", duplicate)
      .def("__deepcopy__", [duplicate](Array x, py::handle /*memo*/) { return duplicate(x); });
  // Segments never change.
  classes.segments.def("__copy__", [](py::object self) { return self; })
      .def("__deepcopy__", [](py::object self, py::handle /*memo*/) { return self; });
  module.def("_untyped", make_untyped);
  module.def("_is_untyped", [](const Array& x) { return value_of(x)->untyped; });
  module.def("_raw_bytes", raw_bytes);
  module.def("_pin", pin);
  module.def("_check_exportable",
             [](const std::string& op, const Array& x) { check_exportable(op, *value_of(x)); });
  module.def("_from_capsule", import_capsule, "capsule"_a, "read_only"_a = false);
  module.def("_adopt", adopt_array);
  module.def("_borrow", [](const py::array& array, py::handle dtype) {
    const Tensor x = borrow_array(array, to_dtype("asarray", dtype));
    note_foreign(x);
    return wrap(x);
  });
}

}  // namespace serrate::python
