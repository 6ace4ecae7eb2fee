// The records in which kernels note a bad index or bad lengths. Each thread has its own on a
// device, and reads it only if a kernel has been given it since it last did.
//
// For work in a CallerScope it has a second one in host memory, where CUDA allows that. Looking at
// it takes no wait, and shows what the replay of a graph has noted too.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <limits>
#include <utility>

#include "core/caller.hpp"
#include "gpu/engine.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {
namespace {

// Retiring a record waits for the device, so a launch does it only once this many are due.
constexpr int kMaxEndedThreads = 64;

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

Buffer*& GpuEngine::polled_fault() {
  thread_local std::vector<std::pair<const GpuEngine*, Buffer*>> records;
  for (auto& [engine, record] : records) {
    if (engine == this) return record;
  }
  return records.emplace_back(this, nullptr).second;
}

void GpuEngine::poll_faults() {
  const Buffer* const record = polled_fault();
  if (record == nullptr) return;
  Fault& fault = *static_cast<Fault*>(record->data);
  if (std::atomic_ref(fault.noted).load() == 0 || are_faults_muted() || is_capturing()) return;
  finish_stream();  // Or kernels that are still queued would note the same fault again.
  throw_fault(std::exchange(fault, {}));
}

Argument GpuEngine::fault_record() {
  if (are_faults_muted()) return {};
  if (current_caller() != nullptr) {
    Buffer*& polled = polled_fault();
    if (polled == nullptr) polled = new_polled_fault();
    if (polled != nullptr) return writes(Memory{polled});
  }
  const std::uint64_t thread = this_thread_number();
  std::unique_lock lock(fault_mutex_);
  if (const auto own = std::ranges::find(fault_records_, thread, &FaultRecord::thread);
      own != fault_records_.end()) {
    own->is_unread = true;
    return writes(own->buffer);
  }
  const bool is_crowded = std::ranges::count_if(fault_records_, kHasEnded) >= kMaxEndedThreads;
  lock.unlock();  // Allocating may run another library's deleter.
  if (is_crowded) retire_fault_records();
  const BufferPtr buffer = allocate(sizeof(Fault));
  zero({buffer.get()}, sizeof(Fault));
  thread_local const std::shared_ptr<void> life = std::make_shared<char>();
  lock.lock();
  fault_records_.push_back({thread, life, buffer, true});
  return writes(buffer);
}

void GpuEngine::raise_faults() {
  if (are_faults_muted() || is_capturing()) return;
  poll_faults();
  retire_fault_records();
  std::unique_lock lock(fault_mutex_);
  const auto own = std::ranges::find(fault_records_, this_thread_number(), &FaultRecord::thread);
  if (own == fault_records_.end() || !std::exchange(own->is_unread, false)) return;
  const BufferPtr buffer = own->buffer;
  lock.unlock();
  raise_fault_in(buffer);
}

void GpuEngine::raise_fault_in(const BufferPtr& record) {
  Fault fault = {};
  read(&fault, {record.get()}, sizeof fault);
  if (fault.noted == 0) return;
  zero({record.get()}, sizeof fault);
  throw_fault(fault);
}

void GpuEngine::retire_fault_records() {
  std::vector<FaultRecord> ended;
  {
    const std::scoped_lock lock(fault_mutex_);
    // A thread may end meanwhile, so each record is asked once.
    for (auto at = fault_records_.begin(); at != fault_records_.end();) {
      if (kHasEnded(*at)) {
        ended.push_back(std::move(*at));
        at = fault_records_.erase(at);
      } else {
        ++at;
      }
    }
  }
  for (const FaultRecord& record : ended) {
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
