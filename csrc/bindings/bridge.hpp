// A call from another library, such as PyTorch, through the C exchange API of DLPack 1.3.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "bindings/call.hpp"
#include "bindings/leaves.hpp"
#include "core/caller.hpp"
#include "core/dlpack.hpp"
#include "graph/memory.hpp"

namespace serrate::python {

// What `serrate.torch` says about the library. The exchange API covers the rest.
struct Library {
  const detail::dlpack::ExchangeApi* api = nullptr;
  py::tuple plain_types;  // Of tensors that need no preparing.
  py::object tensor_type;
  py::object prepare;  // (visit, tensor): the leaf for any other tensor.
  py::object empty;    // (shape, strides, dtype, GPU's index): a tensor from its own allocator.
  py::object written;  // (tensor): serrate has written to it.
  // ((fused, form, captured), what `give` gave, *tensors): the results, with their gradient.
  py::object attach;
  py::object arrays_of;  // (result): the arrays in any other result than a flat tuple.
  py::object rebuild;    // (result, what `give` or `attach` gave, visit): the library's result.
};

// One call: the library's tensors that it has taken, and the memory that it has been given.
class Visit final : public Caller, public detail::ResultAllocator {
 public:
  Visit(const Library& library, bool differentiates)
      : library_(library), differentiates_(differentiates) {}

  // This thread's innermost, or null.
  static Visit* current();

  // The leaf for one of the library's tensors, or null for any other object.
  py::object take(py::handle object);
  py::object take_plain(py::handle tensor, bool read_only);
  // A tensor for each leaf's rows. For a view of one that was taken, it is (that tensor, shape,
  // strides, offset from it). If they must be `fresh`, no two share memory, and none is a view.
  py::list give(const py::list& leaves, bool fresh);

  // Ops run after a function is recorded, so what it was given must not change meanwhile.
  void start_recording();
  void check_unchanged();
  void note_borrowed(const detail::ValuePtr& value) { borrowed_.push_back(value); }

  // What the library's autograd needs to differentiate a call: (fused, form, captured).
  py::tuple program(py::handle fused, const Call& call, const py::list& results) const;

  std::uintptr_t stream(Device device) override;
  std::shared_ptr<void> allocate(Device device, std::size_t bytes) override;
  detail::BufferPtr allocate_result(const detail::Value& spec) override;

  py::list tensors;
  py::list leaves;          // One for each tensor.
  py::list differentiated;  // The leaves that need a gradient.
  py::list nested;          // (batch, index of its values, index of its offsets, ...).

  // Makes it the current one, with its stream and memory.
  class Entered {
   public:
    explicit Entered(Visit& visit);
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered();

   private:
    CallerScope scope_;
    Visit* outer_;
    detail::ResultAllocator* outer_allocator_;
  };

 private:
  struct Made {
    std::weak_ptr<detail::Buffer> buffer;
    py::handle tensor;  // The buffer holds it.
    detail::Dims shape;
    detail::Dims strides;
  };

  py::object give_one(detail::Value value, bool fresh);
  py::object owner_of(const detail::Value& value, py::object& exact);
  void note_version(py::handle tensor);

  const Library& library_;
  bool differentiates_;
  bool is_recording_ = false;
  std::unordered_map<PyObject*, std::pair<py::object, py::object>> taken_;  // Tensor and leaf.
  std::vector<std::pair<py::handle, py::object>> versions_;
  detail::Values borrowed_;
  std::vector<Made> made_;
  std::vector<std::pair<const detail::Buffer*, py::object>> given_;
};

}  // namespace serrate::python
