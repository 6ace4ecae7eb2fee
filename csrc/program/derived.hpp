// Lets an engine cache what it derives from a Program, such as the CPU's Plan, in that Program.
#pragma once

#include <atomic>
#include <memory>

namespace serrate::detail {

// The base class of what is cached.
struct Derived {
  virtual ~Derived() = default;
};

// Owns one Derived for as long as its Program lives. It is lock-free, so it is cheap to read and
// safe across a fork. A copy starts empty.
class DerivedSlot {
 public:
  DerivedSlot() = default;
  DerivedSlot(const DerivedSlot& /*other*/) {}
  DerivedSlot& operator=(const DerivedSlot&) = delete;
  ~DerivedSlot() { delete get(); }

  const Derived* get() const { return cached_.load(std::memory_order_acquire); }

  // Returns the cached object, which is another thread's if that won the race.
  const Derived* set(std::unique_ptr<const Derived> derived) const {
    const Derived* earlier = nullptr;
    return cached_.compare_exchange_strong(earlier, derived.get()) ? derived.release() : earlier;
  }

 private:
  mutable std::atomic<const Derived*> cached_ = nullptr;
};

}  // namespace serrate::detail
