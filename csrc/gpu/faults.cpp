// The record in which kernels note an index that is out of range (see kernels/check.h). There is
// one for the device, and the host reads it only if a kernel has been given it since it last did.
#include "gpu/engine.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {

Argument GpuEngine::fault_record() {
  {
    const std::scoped_lock lock(fault_mutex_);
    if (fault_) return writes(fault_);
  }
  // Made outside the lock: allocating may run another library's deleter.
  const BufferPtr record = allocate(sizeof(Fault));
  zero({record.get()}, sizeof(Fault));
  const std::scoped_lock lock(fault_mutex_);
  if (!fault_) fault_ = record;
  return writes(fault_);
}

void GpuEngine::raise_faults() {
  if (!may_have_fault_) return;
  Fault fault = {};
  {
    const std::scoped_lock lock(fault_mutex_);
    if (!may_have_fault_.exchange(false)) return;
    read(&fault, {fault_.get()}, sizeof fault);
    if (fault.noted == 0) return;
    zero({fault_.get()}, sizeof fault);
  }
  raise_fault(static_cast<Indexer>(fault.indexer), fault.index, fault.size);
}

}  // namespace serrate::detail::gpu
