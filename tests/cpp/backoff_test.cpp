// The policy that pauses threads beside a busy core, on a simulated machine with a fake clock.
#include "cpu/runtime/backoff.hpp"

#include "check.hpp"

using namespace std::chrono_literals;
using serrate::detail::cpu::Backoff;
using Duration = Backoff::Clock::duration;

namespace {

constexpr int kThreads = 4;

struct Machine {
  // Makes calls that each take `work` on one thread, and gives their total time. Every `period`th
  // parallel one waits `delay` for a thread.
  Duration run(int calls, Duration work, Duration delay = {}, int period = 1) {
    const auto first = now;
    for (int i = 0; i < calls; ++i) {
      const auto start = now;
      if (backoff.is_paused(now)) {
        now += work;
        continue;
      }
      now += work / kThreads + (++parallel_calls % period == 0 ? delay : Duration());
      backoff.note(start, now, work);
    }
    return now - first;
  }

  Backoff backoff;
  Backoff::Clock::time_point now;
  int parallel_calls = 0;
};

}  // namespace

int main() {
  check(Machine().run(1000, 40us) == 10ms, "an idle machine always uses threads");
  check(Machine().run(10'000, 40us, 5ms, 1000) == 150ms, "a stray delay causes no pause");
  check(Machine().run(100, 40ms, 8ms) == 1800ms, "threads that pay despite delays stay");

  for (const Duration work : {40us, 200us, 3000us}) {
    for (const Duration delay : {100us, 1000us, 4000us, 12'000us}) {
      for (const int period : {1, 3, 50}) {
        Machine machine;
        machine.run(100'000, work);  // What was saved long ago must not delay the pause.
        for (int round = 0; round < 5; ++round) {
          check(machine.run(1000, work, delay, period) <= 2 * 1000 * work,
                "beside a busy core, calls take at most twice their one-thread time");
        }
        machine.now += 250ms;
        check(machine.run(1000, work) == 1000 * work / kThreads, "threads return to a free core");
      }
    }
  }

  Machine suspended;
  suspended.run(1, 40us, 1h);
  check(!suspended.backoff.is_paused(suspended.now + 250ms), "a pause has a limit");
  return failures == 0 ? 0 : 1;
}
