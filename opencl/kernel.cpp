#include "opencl/kernel.hpp"

#include <utility>

namespace serrate::detail::opencl_engine {

Kernel::Kernel(const Queue& queue, const OwnedProgram& program, const char* name)
    : queue_(queue),
      handle_(create("find a kernel", loader().kernel_create, program.get(), name)),
      max_group_size_(static_cast<std::int64_t>(
          ask<Size>(loader().kernel_group_info, handle(), queue.device.handle, kKernelGroupSize))),
      local_bytes_(ask<std::int64_t>(loader().kernel_group_info, handle(), queue.device.handle,
                                     kKernelLocalMemory)) {}

Status Kernel::launch(std::span<const Size> threads, std::span<const Size> group_size,
                      std::span<const Bytes> arguments) const {
  const Loader& api = loader();
  const std::scoped_lock lock(mutex_);
  for (Count i = 0; i < arguments.size(); ++i) {
    const Status status = api.set_argument(handle(), i, arguments[i].size(), arguments[i].data());
    if (status != kSuccess) return status;
  }
  const Status status = api.launch(queue_.handle, handle(), threads.size(), nullptr, threads.data(),
                                   group_size.data(), 0, nullptr, nullptr);
  if (status != kSuccess) return status;
  // A driver for the CPU finishes compiling at the first launch, on a thread of its own, and would
  // crash if the process began to exit meanwhile.
  const bool compiles = !std::exchange(has_run_, true) && queue_.device.hardware.kind == "cpu";
  return compiles ? api.finish(queue_.handle) : api.flush(queue_.handle);
}

}  // namespace serrate::detail::opencl_engine
