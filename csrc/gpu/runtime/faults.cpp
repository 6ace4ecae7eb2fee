#include "gpu/runtime/faults.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <limits>
#include <utility>

#include "core/caller.hpp"
#include "gpu/runtime/runtime.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {
namespace {

// Retiring a record waits for the device, so a launch does it only once this many are due.
constexpr int kMaxEndedThreads = 64;

// After this, the driver does the waiting. It knows when to sleep, and whether the device has
// failed.
constexpr std::chrono::microseconds kLongestPoll{200};

// Unlike the system's ids, these are never given to a later thread.
std::uint64_t this_thread_number() {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t number = ++last;
  return number;
}

constexpr auto kHasEnded = [](const auto& record) { return record.thread_life.expired(); };

bool are_faults_muted() { return current_caller() != nullptr && !current_caller()->reports_faults; }

[[noreturn]] void throw_fault(const Fault& fault) {
  constexpr const char* kResults = ". The float results of that call are NaN.";
  switch (fault.kind) {
    case kBadIndex: raise_fault(static_cast<Indexer>(fault.indexer), fault.index, fault.size);
    case kBadLength:
      fail<ValueError>("Segments: lengths must not be negative, but a GPU was given ", fault.index,
                       kResults);
    case kFallingOffset:
      fail<ValueError>("Segments: offsets must not fall, but a GPU was given a step of ",
                       fault.index, kResults);
    case kBadStart:
      fail<ValueError>("Segments: offsets must start at 0, but a GPU was given ", fault.index,
                       kResults);
    case kBadTotal:
      fail<ValueError>("Ragged: the lengths that a GPU was given add up to ", fault.index,
                       fault.index == std::numeric_limits<i64>::max() ? " or more" : "",
                       ", but the values have ", fault.size, " rows", kResults);
    case kTooLong:
      fail<ValueError>("unpack_segments: a GPU found the length ", fault.index,
                       ", which is above the padded length ", fault.size, kResults);
    default:
      fail<ValueError>("two ragged batches need equal lengths, but a GPU found that segment ",
                       fault.index, " ends at different rows", kResults);
  }
}

}  // namespace

Buffer*& FaultRecords::polled_fault() {
  thread_local std::vector<std::pair<const FaultRecords*, Buffer*>> records;
  for (auto& [owner, record] : records) {
    if (owner == this) return record;
  }
  return records.emplace_back(this, nullptr).second;
}

void FaultRecords::poll() {
  const Buffer* const record = polled_fault();
  if (record == nullptr) return;
  Fault& fault = *static_cast<Fault*>(record->data);
  if (std::atomic_ref(fault.noted).load() == 0 || are_faults_muted() || runtime_.is_capturing())
    return;
  runtime_.finish_stream();  // Or kernels that are still queued would note the same fault again.
  throw_fault(std::exchange(fault, {}));
}

Argument FaultRecords::argument() {
  if (are_faults_muted()) return {};
  if (current_caller() != nullptr) {
    Buffer*& polled = polled_fault();
    if (polled == nullptr) polled = runtime_.new_polled_fault();
    if (polled != nullptr) return writes(Memory{polled});
  }
  const std::uint64_t thread = this_thread_number();
  std::unique_lock lock(mutex_);
  if (const auto own = std::ranges::find(records_, thread, &Record::thread);
      own != records_.end()) {
    own->is_unread = true;
    return writes(own->buffer);
  }
  const bool is_crowded = std::ranges::count_if(records_, kHasEnded) >= kMaxEndedThreads;
  lock.unlock();  // Allocating may run another library's deleter.
  if (is_crowded) retire();
  const BufferPtr buffer = runtime_.allocate(sizeof(Fault));
  runtime_.zero({buffer.get()}, sizeof(Fault));
  thread_local const std::shared_ptr<void> life = std::make_shared<char>();
  lock.lock();
  records_.push_back({thread, life, buffer, true});
  return writes(buffer);
}

void FaultRecords::raise() {
  if (are_faults_muted() || runtime_.is_capturing()) return;
  poll();
  retire();
  if (const BufferPtr record = take_unread()) raise_fault_in(record);
}

void FaultRecords::launch_and_raise(const std::function<void(Argument, Argument)>& launch) {
  if (current_caller() != nullptr) {  // Work in a scope never waits for its checks.
    raise();
    return launch({}, {});
  }
  poll();
  retire();
  const BufferPtr record = take_unread();
  if (record == nullptr) return launch({}, {});
  Buffer* const report = take_report();
  if (report == nullptr) {
    launch(reads(record), {});
    return raise_fault_in(record);
  }

  constexpr i64 kUnreported = -1;
  const std::atomic_ref noted(static_cast<Fault*>(report->data)->noted);
  noted = kUnreported;
  launch(reads(record), writes(Memory{report}));
  const auto deadline = std::chrono::steady_clock::now() + kLongestPoll;
  while (noted == kUnreported) {
    if (std::chrono::steady_clock::now() > deadline) runtime_.finish_stream();
  }
  const bool has_faulted = noted != 0;
  {
    const std::scoped_lock lock(mutex_);
    spare_reports_.push_back(report);
  }
  if (has_faulted) raise_fault_in(record);
}

BufferPtr FaultRecords::take_unread() {
  const std::scoped_lock lock(mutex_);
  const auto own = std::ranges::find(records_, this_thread_number(), &Record::thread);
  return own != records_.end() && std::exchange(own->is_unread, false) ? own->buffer : nullptr;
}

Buffer* FaultRecords::take_report() {
  std::unique_lock lock(mutex_);
  if (spare_reports_.empty()) {
    lock.unlock();
    return runtime_.new_polled_fault();
  }
  Buffer* const report = spare_reports_.back();
  spare_reports_.pop_back();
  return report;
}

void FaultRecords::raise_fault_in(const BufferPtr& record) {
  Fault fault = {};
  runtime_.read(&fault, {record.get()}, sizeof fault);
  if (fault.noted == 0) return;
  runtime_.zero({record.get()}, sizeof fault);
  throw_fault(fault);
}

void FaultRecords::retire() {
  std::vector<Record> ended;
  {
    const std::scoped_lock lock(mutex_);
    // A thread may end meanwhile, so each record is asked once.
    for (auto at = records_.begin(); at != records_.end();) {
      if (kHasEnded(*at)) {
        ended.push_back(std::move(*at));
        at = records_.erase(at);
      } else {
        ++at;
      }
    }
  }
  for (const Record& record : ended) {
    try {
      if (record.is_unread) raise_fault_in(record.buffer);
    } catch (const IndexError& error) {
      std::fprintf(stderr, "serrate: a thread ended before it saw its IndexError: %s\n",
                   error.what());
    } catch (const ValueError& error) {
      std::fprintf(stderr, "serrate: a thread ended before it saw its ValueError: %s\n",
                   error.what());
    }
  }
}

}  // namespace serrate::detail::gpu
