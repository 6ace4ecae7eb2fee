#pragma once

#include "opencl/discovery.hpp"
#include "program/mark.hpp"

namespace serrate::detail::opencl_engine {

// An open device. All threads share its one in-order queue, so work runs in the order of the calls,
// and a dropped buffer can be used again at once. It is never closed.
struct Queue {
  explicit Queue(const FoundDevice& found);

  void finish() const;
  MarkPtr mark() const;

  const FoundDevice& device;
  ContextHandle context = nullptr;
  QueueHandle handle = nullptr;
};

}  // namespace serrate::detail::opencl_engine
