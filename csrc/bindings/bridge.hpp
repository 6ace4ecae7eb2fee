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

// Callbacks that `serrate.torch` supplies, for what DLPack's exchange API cannot do.
struct Library {
  const detail::dlpack::ExchangeApi* api = nullptr;
  py::tuple plain_types;  // Tensor types that C++ imports without calling `prepare`.
  py::object tensor_type;
  py::object prepare;  // (visit, tensor): the leaf for any other tensor.
  py::object empty;    // (shape, strides, dtype, GPU's index): a tensor from its own allocator.
  py::object written;  // (tensor): serrate has written to it.
  // ((fused, form, captured), what `give` and `give_saved` gave, *tensors): the results, with their
  // gradient.
  py::object attach;
  py::object arrays_of;  // (result): the arrays in any other result than a flat tuple.
  py::object rebuild;    // (result, what `give` or `attach` gave, visit): the library's result.
};

// The state of one call from the library: the tensors imported from it, and the memory allocated
// through it.
class Visit final : public Caller, public detail::ResultAllocator {
 public:
  Visit(const Library& library, bool differentiates)
      : library_(library), differentiates_(differentiates) {}

  // The innermost call in progress on this thread, or null.
  static Visit* current();

  // Imports one of the library's tensors as a Tensor or Ragged. Null for any other object.
  py::object take(py::handle object);
  py::object take_plain(py::handle tensor, bool read_only);
  // Exports each leaf's values as one of the library's tensors. A view of an imported tensor comes
  // back as (that tensor, shape, strides, offset), so that the library can track the aliasing. With
  // `fresh`, every result has its own memory.
  py::list give(const py::list& leaves, bool fresh);
  // The same for what the call saved, after its `results`. It is empty if the library cannot hold
  // that.
  py::list give_saved(const Call& call, const py::list& results);

  // Recorded ops run later, so imported tensors must not be written to during the recording.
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

  // While it lives, ops on this thread use the library's stream and allocator.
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

  py::object give_one(detail::Value value, bool fresh, bool is_alone);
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
