// The records in which kernels note a bad index or bad lengths. Each thread has its own on a
// device, and reads it only if a kernel has been given it since it last did.
//
// For work in a CallerScope it has a second one in host memory, where CUDA allows that. Looking at
// it takes no wait, and shows what the replay of a graph has noted too.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

class Runtime;

class FaultRecords {
 public:
  explicit FaultRecords(Runtime& runtime) : runtime_(runtime) {}

  // This thread's record, for a kernel that checks. Null if the Caller wants no faults.
  Argument argument();
  // See Engine::raise_faults and TableChecker::poll_faults.
  void raise();
  void poll();
  // Has `launch` start a kernel that writes nothing if the record has a fault, and then raises.
  // The kernel first copies `noted` to the report, so the host need not wait for it to end. Either
  // may be null.
  void launch_and_raise(const std::function<void(Argument record, Argument report)>& launch);

 private:
  struct Record {
    std::uint64_t thread;
    std::weak_ptr<void> thread_life;  // Expires when the thread ends.
    BufferPtr buffer;
    bool is_unread;  // Whether a kernel has been given it since the host last looked.
  };

  // Where this thread keeps its polled record, which is null until a CallerScope needs it.
  Buffer*& polled_fault();
  // This thread's record if it is unread, which it no longer counts as. Otherwise null.
  BufferPtr take_unread();
  // Null if the framework has no polled memory.
  Buffer* take_report();
  // Reads and clears a record, and throws what it held.
  void raise_fault_in(const BufferPtr& record);
  // Drops the records of threads that have ended, and prints the faults that they never saw.
  void retire();

  Runtime& runtime_;
  std::mutex mutex_;  // Never held while waiting for the device.
  std::vector<Record> records_;
  std::vector<Buffer*> spare_reports_;
};

}  // namespace serrate::detail::gpu
