#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "opencl/queue.hpp"

namespace serrate::detail::opencl_engine {

// One kernel of a built program, which it keeps alive. Any thread may launch it.
class Kernel {
 public:
  using Bytes = std::span<const std::byte>;

  Kernel(const Queue& queue, const OwnedProgram& program, const char* name);

  KernelHandle handle() const { return handle_.get(); }
  // The most threads that one of its groups can have, and the local memory that a group takes.
  std::int64_t max_group_size() const { return max_group_size_; }
  std::int64_t local_bytes() const { return local_bytes_; }

  // `threads` and `group_size` have one to three axes. Gives the first failure, for `check`.
  [[nodiscard]] Status launch(std::span<const Size> threads, std::span<const Size> group_size,
                              std::span<const Bytes> arguments) const;

 private:
  const Queue& queue_;
  OwnedKernel handle_;
  std::int64_t max_group_size_;
  std::int64_t local_bytes_;
  mutable std::mutex mutex_;  // Arguments are the kernel object's state until the launch is queued.
  mutable bool has_run_ = false;
};

template <class T>
Kernel::Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace serrate::detail::opencl_engine
