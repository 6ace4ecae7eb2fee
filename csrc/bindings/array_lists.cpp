// The rows of a long list of one library's arrays, for `ragged`, with no Python object made for
// each.
#include <pybind11/numpy.h>

#include <algorithm>
#include <vector>

#include "bindings/bridge.hpp"
#include "graph/trace.hpp"
#include "ops/dlpack.hpp"
#include "ops/join_parts.hpp"
#include "serrate/indexing.hpp"

namespace serrate::python {
namespace {

// Collects arrays that have the dtype, device and trailing shape of `like`. Each `add` returns
// false for one that differs, or that needs the rules of the general path.
class PartList {
 public:
  PartList(const detail::Value& like, std::size_t count)
      : like_(like), strides_(count * like.rank()) {
    parts_.reserve(count);
  }

  void add_empty() { parts_.push_back({}); }

  bool add(const detail::Value& x) {
    if (x.dtype != like_.dtype || x.device != like_.device || x.untyped) return false;
    const bool has_address = x.buffer && x.device.framework != Framework::opencl;
    return add(has_address ? x.memory().address() : nullptr, x.shape, x.strides.data(), &x);
  }

  bool add(const py::array& x, const py::array& first) {
    if (x.ndim() != like_.rank() || !x.dtype().equal(first.dtype())) return false;
    const int size = size_of(like_.dtype);
    const detail::Dims shape(x.shape(), x.shape() + x.ndim());
    detail::Dims strides(x.strides(), x.strides() + x.ndim());
    for (std::int64_t& stride : strides) {
      if (stride % size != 0) return false;
      stride /= size;
    }
    return add(x.data(), shape, strides.data());
  }

  bool add(const detail::dlpack::Tensor& x, const detail::dlpack::Tensor& first) {
    const auto kind = [](const detail::dlpack::Tensor& each) {
      return std::tuple(each.device_type, each.device_id, each.code, each.bits, each.lanes);
    };
    const std::span<const std::int64_t> shape(x.shape, x.ndim);
    if (kind(x) != kind(first)) return false;
    if (x.data == nullptr && std::ranges::count(shape, 0) == 0) return false;
    return add(static_cast<std::byte*>(x.data) + x.byte_offset, shape, x.strides);
  }

  py::object joined() const {
    return with_segments(run(detail::join_parts, std::span(parts_), like_));
  }

  py::object with_segments(const py::object& values) const {
    std::vector<std::int64_t> lengths(parts_.size());
    std::ranges::transform(parts_, lengths.begin(), &detail::RawPart::rows);
    return py::make_tuple(values, run([&] { return Segments::from_lengths(lengths); }));
  }

 private:
  bool add(const void* data, std::span<const std::int64_t> shape, const std::int64_t* strides,
           const detail::Value* value = nullptr) {
    if (shape.empty() || std::ssize(shape) != like_.rank() ||
        !std::ranges::equal(shape.subspan(1), std::span(like_.shape).subspan(1)) ||
        reinterpret_cast<std::uintptr_t>(data) % size_of(like_.dtype) != 0) {
      return false;
    }
    std::int64_t* kept = nullptr;
    if (strides != nullptr) {
      kept = &strides_[parts_.size() * shape.size()];
      std::copy_n(strides, shape.size(), kept);
    }
    parts_.push_back({static_cast<const std::byte*>(data), shape[0], kept, value});
    return true;
  }

  const detail::Value& like_;
  std::vector<std::int64_t> strides_;
  std::vector<detail::RawPart> parts_;
};

// Whether each segment is `[]`, or has the type of `first` and is accepted by `add`.
template <class Add>
bool add_each(const py::tuple& segments, py::handle first, PartList& parts, const Add& add) {
  for (const py::handle each : segments) {
    if (Py_TYPE(each.ptr()) == Py_TYPE(first.ptr())) {
      if (!add(each)) return false;
    } else if (PyList_CheckExact(each.ptr()) && PyList_GET_SIZE(each.ptr()) == 0) {
      parts.add_empty();
    } else {
      return false;
    }
  }
  return true;
}

bool is_being_recorded() { return detail::is_tracing() || detail::current_caller() != nullptr; }

py::object join_tensors(const py::tuple& segments, py::handle first) {
  PartList parts(*value_of(first.cast<const Tensor&>()), segments.size());
  std::vector<Array> arrays;
  arrays.reserve(segments.size());
  const auto add = [&](py::handle each) {
    return parts.add(*value_of(arrays.emplace_back(each.cast<const Tensor&>())));
  };
  if (!add_each(segments, first, parts, add)) return py::none();
  const Device device = arrays[0].device();
  const auto needs_op = [](const Array& x) {
    return !value_of(x)->buffer || value_of(x)->claim.is_taken() || is_recorded(*value_of(x));
  };
  if (is_being_recorded() || device.framework == Framework::opencl ||
      std::ranges::any_of(arrays, needs_op)) {
    for (const Array& x : arrays) (void)x.size(0);  // A trace must know that the lengths were read.
    return parts.with_segments(run([&] { return concat(arrays, 0); }));
  }
  return parts.joined();
}

py::object join_numpy(const py::tuple& segments, py::handle first, const Tensor& like) {
  PartList parts(*value_of(like), segments.size());
  const auto array = [](py::handle each) { return py::reinterpret_borrow<py::array>(each); };
  const auto add = [&](py::handle each) { return parts.add(array(each), array(first)); };
  return add_each(segments, first, parts, add) ? parts.joined() : py::none();
}

bool shares_stream(const detail::dlpack::ExchangeApi& api, Device device) {
  void* theirs = nullptr;
  if (api.current_stream(detail::dlpack::kCuda, device.index, &theirs) != 0) {
    throw py::error_already_set();
  }
  const auto ours = without_gil([&] { return detail::engine_of(device).current_stream(); });
  return ours == reinterpret_cast<std::uintptr_t>(theirs);
}

py::object join_torch(const py::tuple& segments, py::handle first,
                      const py::function& import_first) {
  const py::handle type = py::type::handle_of(first);
  const py::object capsule = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
  if (!PyCapsule_CheckExact(capsule.ptr())) return py::none();
  const auto* api = capsule.cast<py::capsule>().get_pointer<detail::dlpack::ExchangeApi>();
  if (api->major != detail::dlpack::kMajor || api->view_of == nullptr) return py::none();
  const auto view_of = [api](py::handle each, detail::dlpack::Tensor& view) {
    if (api->view_of(each.ptr(), &view) == 0) return true;
    PyErr_Clear();
    return false;
  };
  // DLPack tells of neither. They are looked up once, which costs as much as calling them.
  const py::object is_neg = type.attr("is_neg");
  const py::object requires_grad = type.attr("requires_grad");
  const descrgetfunc get = Py_TYPE(requires_grad.ptr())->tp_descr_get;
  const auto is_false = [](PyObject* result) {
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result).ptr() == Py_False;
  };
  detail::dlpack::Tensor model{};
  if (get == nullptr || !view_of(first, model)) return py::none();
  detail::Value like;
  try {
    like = detail::spec_of(model);
  } catch (const BufferError&) {
    return py::none();
  }
  PartList parts(like, segments.size());
  const auto add = [&](py::handle each) {
    detail::dlpack::Tensor view{};
    return is_false(get(requires_grad.ptr(), each.ptr(), type.ptr())) &&
           is_false(PyObject_CallOneArg(is_neg.ptr(), each.ptr())) && view_of(each, view) &&
           parts.add(view, model);
  };
  if (!add_each(segments, first, parts, add)) return py::none();
  if (like.device == cpu()) return parts.joined();
  const bool is_in_order = shares_stream(*api, like.device);
  if (!is_in_order) import_first();  // That orders our stream after PyTorch's.
  py::object joined = parts.joined();
  std::function<void()> release = keeping_alive(segments);
  without_gil([&] {
    detail::Engine& engine = detail::engine_of(like.device);
    if (!is_in_order) engine.mark()->wait();        // PyTorch may write the parts once we return.
    engine.borrow(nullptr, 0, std::move(release));  // They last until the queued work is done.
  });
  return joined;
}

// (values, segments), or None. `first` is one of the segments, and `import_first` makes it a
// Tensor.
py::object join_arrays(const py::tuple& segments, py::handle first,
                       const py::function& import_first) {
  if (is_exactly<Tensor>(first)) return join_tensors(segments, first);
  if (is_being_recorded()) return py::none();
  if (!py::isinstance<py::array>(first)) return join_torch(segments, first, import_first);
  return join_numpy(segments, first, import_first().cast<Tensor>());
}

}  // namespace

void bind_array_lists(py::module_& module) { module.def("_join_arrays", join_arrays); }

}  // namespace serrate::python
