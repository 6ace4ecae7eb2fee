#pragma once

#include <atomic>
#include <memory>

namespace serrate::detail {

// Something that an engine works out from a Program.
struct Derived {
  virtual ~Derived() = default;
};

// Keeps one Derived for as long as its Program lives. It takes no lock, so it is cheap to read and
// safe across a fork. A copy starts empty.
class DerivedSlot {
 public:
  DerivedSlot() = default;
  DerivedSlot(const DerivedSlot& /*other*/) {}
  DerivedSlot& operator=(const DerivedSlot&) = delete;
  ~DerivedSlot() { delete get(); }

  const Derived* get() const { return kept_.load(std::memory_order_acquire); }

  // Returns what is kept, which is another thread's if that came first.
  const Derived* set(std::unique_ptr<const Derived> derived) const {
    const Derived* earlier = nullptr;
    return kept_.compare_exchange_strong(earlier, derived.get()) ? derived.release() : earlier;
  }

 private:
  mutable std::atomic<const Derived*> kept_ = nullptr;
};

}  // namespace serrate::detail
