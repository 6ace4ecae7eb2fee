// Runs parallel loops on OpenMP, while surviving forks, thread limits and other libraries' use of
// OpenMP.
#include "cpu/runtime/threads.hpp"

#include <pthread.h>

#include <cfenv>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <latch>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "core/settings.hpp"
#include "cpu/runtime/backoff.hpp"
#include "cpu/runtime/host.hpp"
#include "cpu/runtime/openmp.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

// The least work in a task, some microseconds' worth.
constexpr std::int64_t kTaskWork = 1 << 17;

// Enough tasks to balance the load around a slow thread or a long segment.
constexpr std::int64_t kTasksPerThread = 16;

// Work that takes longer than a thread waits for a busy core, so it is shared even in a pause.
constexpr std::int64_t kLongWork = 1 << 27;

thread_local Backoff backoff;  // Each calling thread has a team of its own.

std::atomic<int> thread_count = 0;  // 0 until it is first set or read.

// A helper thread that opens parallel regions for its owner. OpenMP keeps one team per thread, so
// this gives serrate a team apart from the caller's.
class Delegate {
 public:
  Delegate() : thread_([this] { serve(); }) {}
  Delegate(const Delegate&) = delete;
  Delegate& operator=(const Delegate&) = delete;
  ~Delegate() {
    job_ = nullptr;
    set_busy(true);
    thread_.join();
  }

  // Runs `job` there and `meanwhile` here. Neither may throw.
  void run(const std::function<void()>& job, const std::function<void()>& meanwhile) {
    job_ = &job;
    set_busy(true);
    meanwhile();
    wait_until_busy_is(false);
  }

 private:
  void serve() {
    regain_cores();
    for (wait_until_busy_is(true); job_ != nullptr; wait_until_busy_is(true)) {
      (*job_)();
      set_busy(false);
    }
  }

  void set_busy(bool busy) {
    const std::scoped_lock lock(mutex_);
    busy_ = busy;
    changed_.notify_one();
  }

  // Spins for a while before it sleeps, as OpenMP does, since a wake-up costs as much as a small
  // call.
  void wait_until_busy_is(bool busy) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
    while (busy_ != busy && std::chrono::steady_clock::now() < end) std::this_thread::yield();
    if (busy_ == busy) return;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy_ == busy; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> busy_ = false;
  const std::function<void()>* job_ = nullptr;  // Null ends the thread.
  std::thread thread_;                          // Last, since it uses the others at once.
};

thread_local Delegate* delegate = nullptr;

// Ends a thread's delegate with it. The first thread's stays, for calls made as the process exits.
struct DelegateOwner {
  ~DelegateOwner() {
    if (!is_first_thread()) delete std::exchange(delegate, nullptr);
  }
};

// OpenMP's threads do not survive a fork, and the thread that forked would wait for its old team
// for ever. Nothing tells whether it had one: any library may have started it, even before we were
// loaded.
std::atomic<bool> forked = is_fork();

std::atomic<bool> has_started_team = false;

void after_fork() {
  forked = true;
  delegate = nullptr;
  backoff = Backoff();  // What it has learnt was about the parent's team.
  if (has_started_team.exchange(false)) thread_count = 1;  // The parent is using the cores.
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, after_fork);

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
  try {
    started.reserve(count);
    while (std::ssize(started) < count) started.emplace_back([&] { all_started.wait(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count below tells.
  }
  all_started.count_down();
  for (std::thread& each : started) each.join();
  return std::ssize(started) == count;
}

// OpenMP ends the process if it cannot start a thread, as under ulimit -v or a limit on processes.
// So the calling thread's team grows only once that many threads have been seen to start.
int team_size(int wanted) {
  thread_local int size = 1;
  if (wanted <= size || can_start_threads(wanted - size)) size = wanted;
  return size;
}

void lead_team(int wanted, const std::function<void()>& share) {
  // Always the whole team: OpenMP would end the threads that a smaller one left out.
#pragma omp parallel num_threads(team_size(wanted))
  {
    thread_local bool is_new = true;
    if (omp_get_thread_num() > 0 && std::exchange(is_new, false)) regain_cores();
    share();
  }
}

// Other libraries, such as PyTorch, give this thread's team OpenMP's own count. If ours differed,
// each turn from one to the other would end threads or start them.
bool can_use_own_team(int wanted) {
  if (forked && is_first_thread()) return false;
  const int theirs = omp_get_max_threads();
  return theirs == wanted || theirs == 1 || omp_get_level() > 0;
}

void run_with_delegate(int wanted, const std::function<void()>& share) {
  if (delegate == nullptr) {
    if (!can_start_threads(1)) return share();
    thread_local const DelegateOwner owner;
    delegate = new Delegate;
  }
  // With pinned threads the caller and the delegate share a core, so the caller only waits.
  if (omp_get_num_places() > 0) return delegate->run([&] { lead_team(wanted, share); }, [] {});
  delegate->run([&] { lead_team(wanted - 1, share); }, share);
}

}  // namespace

std::int64_t task_count(std::int64_t work) {
  if (work < 2 * kTaskWork) return 1;
  const int threads = get_num_threads();
  if (threads == 1 || (work < kLongWork && backoff.is_paused(Backoff::Clock::now()))) return 1;
  return std::min(work / kTaskWork, threads * kTasksPerThread);
}

void on_every_thread(const std::function<void()>& body) {
  const int wanted = get_num_threads();
  if (wanted == 1) return body();
  has_started_team = true;
  std::exception_ptr error;
  std::atomic_flag failed;
  // The caller's floating-point mode holds for all its work, or results would depend on the thread.
  std::fenv_t callers_mode;
  std::fegetenv(&callers_mode);
  std::atomic<Backoff::Clock::rep> work = 0;
  const auto share = [&] {
    const auto joined = Backoff::Clock::now();
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&callers_mode);
    try {
      body();
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
    std::fesetenv(&own_mode);
    work.fetch_add((Backoff::Clock::now() - joined).count(), std::memory_order_relaxed);
  };
  const auto start = Backoff::Clock::now();
  (can_use_own_team(wanted) ? lead_team : run_with_delegate)(wanted, std::cref(share));
  backoff.note(start, Backoff::Clock::now(), Backoff::Clock::duration(work));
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
  if (const int chosen = detail::thread_override()) return chosen;
  if (int unset = 0; thread_count == unset) {
    thread_count.compare_exchange_strong(unset, detail::cpu::default_thread_count());
  }
  return thread_count;
}
