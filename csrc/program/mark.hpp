// A Mark is an event in a device's queue, like a CUDA event: for waiting, and for timing.
#pragma once

#include <memory>

namespace serrate::detail {

// Records the time at which the device reaches it.
class Mark {
 public:
  Mark() = default;
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  virtual ~Mark() = default;

  virtual bool reached() const = 0;
  virtual void wait() const = 0;
  // Both are marks of one device, and have been reached.
  virtual double seconds_since(const Mark& earlier) const = 0;
};

using MarkPtr = std::shared_ptr<const Mark>;

}  // namespace serrate::detail
