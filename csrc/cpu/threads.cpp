#include "cpu/threads.hpp"

#include <pthread.h>

#include <cfenv>
#include <charconv>
#include <exception>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "core/message.hpp"
#include "core/settings.hpp"
#include "cpu/host.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

// The least work in a task, some microseconds' worth.
constexpr std::int64_t kTaskWork = 1 << 17;

// Enough for the others to even out a slow thread or a long segment.
constexpr std::int64_t kTasksPerThread = 16;

std::atomic<int> thread_count = 0;  // 0 until it is first set or read.

// OpenMP's threads do not survive a fork, and it would wait for them for ever. Another library may
// have started them, before we did or even before we were loaded.
std::atomic<bool> forked = is_fork();
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// 0 unless the text is a count of threads.
int parse_count(const std::string& text) {
  int count = 0;
  const char* end = text.data() + text.size();
  const bool whole = std::from_chars(text.data(), end, count).ptr == end;
  return whole && count >= 1 && count <= kMaxThreads ? count : 0;
}

int default_thread_count() {
  if (const std::string ours = environment("SERRATE_NUM_THREADS"); !ours.empty()) {
    if (const int count = parse_count(ours)) return count;
    fail<ValueError>("SERRATE_NUM_THREADS must be from 1 to ", kMaxThreads, ", not '", ours, "'");
  }
  // This one may list a count per level of nesting. Complaining about it is up to OpenMP.
  const std::string levels = environment("OMP_NUM_THREADS");
  if (const int count = parse_count(levels.substr(0, levels.find(',')))) return count;
  return std::min(usable_cores(), kMaxThreads);
}

bool can_start_threads(int count) {
  std::latch all_started(1);
  std::vector<std::thread> started;
  started.reserve(count);
  try {
    while (std::ssize(started) < count) started.emplace_back([&] { all_started.wait(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count below tells.
  }
  all_started.count_down();
  for (std::thread& each : started) each.join();
  return std::ssize(started) == count;
}

// OpenMP ends the process if it cannot start a thread, as under ulimit -v or a limit on processes.
// So the calling thread's team grows only once that many threads have been seen to start.
int team_size() {
  thread_local int size = 1;
  const int wanted = get_num_threads();
  if (wanted == 1) return 1;  // This leaves the team as it is.
  if (wanted <= size || can_start_threads(wanted - size)) size = wanted;
  return size;
}

}  // namespace

std::int64_t task_count(std::int64_t work) {
  if (work < 2 * kTaskWork) return 1;
  const int threads = get_num_threads();
  return threads == 1 ? 1 : std::min(work / kTaskWork, threads * kTasksPerThread);
}

void on_every_thread(const std::function<void()>& body) {
  // Always the whole team: OpenMP would end the threads that a smaller one left out.
  const int threads = team_size();
  if (threads == 1) return body();

  // The caller's floating-point mode holds for all its work, or results would depend on the thread.
  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  std::exception_ptr error;
  std::atomic_flag failed;
#pragma omp parallel num_threads(threads)
  {
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&callers_mode);
    try {
      body();
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
    std::fesetenv(&own_mode);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace serrate::detail::cpu

void serrate::set_num_threads(int count) {
  using detail::kMaxThreads;
  if (count < 1 || count > kMaxThreads) {
    detail::fail<ValueError>("set_num_threads: the count must be from 1 to ", kMaxThreads, ", not ",
                             count);
  }
  detail::cpu::thread_count = count;
}

int serrate::get_num_threads() {
  using detail::cpu::thread_count;
  if (detail::cpu::forked) return 1;
  if (const int chosen = detail::thread_override()) return chosen;
  if (int unset = 0; thread_count == unset) {
    thread_count.compare_exchange_strong(unset, detail::cpu::default_thread_count());
  }
  return thread_count;
}
