// When to stop using threads for a while. A parallel call waits for its slowest thread, and one
// that shares its core with another process can be away for milliseconds.
#pragma once

#include <algorithm>
#include <chrono>

namespace serrate::detail::cpu {

// Keeps a balance of the time that threads have saved. Once they have lost more, it pauses them for
// a multiple of the last loss, so that trying them again costs a small part of the whole. It reads
// no clock, so a test can supply the times.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  Backoff() noexcept = default;

  bool is_paused(Clock::time_point now) const { return now < resume_; }

  // Notes a parallel call. `work` is the sum of the times that its threads spent on tasks, which is
  // about what one thread would have taken.
  void note(Clock::time_point start, Clock::time_point end, Clock::duration work) {
    const Clock::duration loss = end - start - work;
    balance_ = std::min(balance_ - loss, kMaxBalance);
    if (balance_ == kMaxBalance) factor_ = kMinFactor;
    if (balance_ >= Clock::duration::zero()) return;
    resume_ = end + std::min(std::max(loss, kWakeUp) * factor_, kMaxPause);
    factor_ = std::min(2 * factor_, kMaxFactor);
    balance_ = kWakeUp;
  }

 private:
  // Enough to ride out a stray delay on an idle machine.
  static constexpr Clock::duration kMaxBalance = std::chrono::milliseconds(8);
  // What threads may lose after a pause, in which they have gone to sleep.
  static constexpr Clock::duration kWakeUp = std::chrono::milliseconds(1);
  static constexpr Clock::duration kMaxPause = std::chrono::milliseconds(250);
  // A try costs more than its loss, since the threads then spin for a while, perhaps on our core.
  static constexpr int kMinFactor = 16;
  static constexpr int kMaxFactor = 64;

  Clock::duration balance_ = kMaxBalance;
  int factor_ = kMinFactor;
  Clock::time_point resume_;
};

}  // namespace serrate::detail::cpu
