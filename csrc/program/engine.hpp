// The interface that each back end implements: memory, ordering and the kernel families.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/buffer.hpp"
#include "program/attention.hpp"
#include "program/by_ids.hpp"
#include "program/launch.hpp"
#include "program/mark.hpp"
#include "program/nearest.hpp"
#include "program/select.hpp"
#include "program/table_checker.hpp"
#include "program/user_kernel.hpp"
#include "serrate/device.hpp"

namespace serrate::detail {

class Grouper;
struct JoinLaunch;
struct SearchLaunch;
struct WindowLaunch;

// What serrate::stats reports. Engines update all of them but `transfers`.
struct Counters {
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> compilations = 0;
  std::atomic<std::int64_t> transfers = 0;
  std::atomic<std::int64_t> bytes_in_use = 0;
  std::atomic<std::int64_t> bytes_peak = 0;

  // `bytes` is negative when memory is freed.
  void count_bytes(std::int64_t bytes) {
    const std::int64_t now = bytes_in_use += bytes;
    std::int64_t peak = bytes_peak;
    while (now > peak && !bytes_peak.compare_exchange_weak(peak, now)) {
    }
  }
};

// Memory and the kernel families of one device. It does not grow when an op is added.
//
// Any thread may call it. Work takes effect in the order of one thread's calls, and a buffer may be
// dropped as soon as the call that used it returns. An engine is never destroyed, so buffers can
// outlive `main`.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  // Any size from 0. Before it throws MemoryError, it empties the pool and tries again.
  virtual BufferPtr allocate(std::size_t bytes) = 0;
  // Wraps another library's memory, which is ready on this thread's stream. `release` runs once
  // our queued work on it is done. It may take Python's lock, so it runs under none of ours.
  virtual BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release) = 0;
  // Lends a buffer to another library: work that it queues on `stream` from now on sees the
  // buffer's contents, and finishes before the buffer is reused. 0 is the legacy stream.
  virtual void share(Buffer& buffer, std::uintptr_t stream) = 0;
  // The handle of the stream that this thread's work goes on.
  virtual std::uintptr_t current_stream() { return 0; }
  // Whether that stream is being captured into a graph. Nothing made meanwhile may be cached.
  virtual bool is_capturing() { return false; }

  // Copies from and to host memory, which the caller may use as soon as they return.
  virtual void write(Memory to, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, Memory from, std::size_t bytes) = 0;

  // Records an event after the work that this thread has queued.
  virtual MarkPtr mark() = 0;
  // Makes this thread's later work wait for one of this engine's marks.
  virtual void follow(const Mark& mark) { mark.wait(); }

  virtual void synchronize() = 0;
  // Throws IndexError or ValueError, once, if one of this thread's kernels has noted a fault. It
  // may wait for the device.
  virtual void raise_faults() {}
  virtual void empty_cache() = 0;
  virtual std::int64_t bytes_cached() = 0;

  virtual void run(const MapLaunch& launch) = 0;
  virtual void run(const SegmentLaunch& launch) = 0;
  virtual void run(const WindowLaunch& launch) = 0;
  virtual void run(const MaskLaunch& launch) = 0;
  virtual void run(const MoveLaunch& launch) = 0;
  virtual void run(const ScatterLaunch& launch) = 0;
  virtual void run(const SortLaunch& launch) = 0;
  virtual void run(const SelectLaunch& launch) = 0;
  virtual void run(const OrderStatisticsLaunch& launch) = 0;
  virtual void run(const SearchLaunch& launch) = 0;
  virtual void run(const ScatterAddLaunch& launch) = 0;
  virtual void run(const LeaderLaunch& launch) = 0;
  virtual void run(const MatmulLaunch& launch) = 0;
  virtual void run(const AttentionLaunch& launch) = 0;
  virtual void run(const NearestLaunch& launch) = 0;
  // Writes the count + 1 running sums of `count` contiguous int64 lengths, which are not yet
  // validated. `count` may be 0.
  virtual LengthSummary make_offsets(Memory lengths, std::int64_t count, Memory offsets) = 0;
  // Only CUDA is given this family. The CPU needs no launch, and OpenCL has no addresses.
  virtual void join(const JoinLaunch& /*launch*/) { throw Error("this device cannot join arrays"); }
  // Null on a device that the host never waits for.
  virtual TableChecker* table_checker() { return nullptr; }
  // Null on a device where a sort and a gather are the fastest way to group.
  virtual Grouper* grouper() { return nullptr; }

  // A user's source in the device's own language, through the kernel cache. Throws ValueError with
  // the compiler's log.
  virtual std::unique_ptr<const UserModule> compile(const std::string& source) = 0;

  Counters counters;
  bool has_float64 = true;
};

// Opens the device on first use, or throws DeviceUnavailableError. Defined in ops/engines.cpp, the
// one file that opens the engines.
Engine& engine_of(Device device);

}  // namespace serrate::detail
