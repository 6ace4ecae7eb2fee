// Contexts, streams and events, and the ordering of work on one buffer from several streams.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "core/small_vector.hpp"
#include "cuda/driver.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::cuda_engine {

// Makes a context current while it lives, then leaves the thread as it found it. Everything else
// in this file needs one.
class ContextScope {
 public:
  explicit ContextScope(ContextHandle context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  const Driver& api_;
  bool pushed_ = false;
};

// While any thread captures a graph in the global mode, calls such as queries and allocations are
// refused in all threads, and invalidate the capture. While this lives, only those are that touch
// a captured stream or the whole context.
class RelaxedCapture {
 public:
  RelaxedCapture() : api_(driver()) { api_.exchange_capture_mode(&mode_); }
  ~RelaxedCapture() { api_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& api_;
  int mode_ = kRelaxedCapture;
};

// Whether a call on the stream would join or break a capture. For the legacy stream, that is while
// a blocking stream is captured.
bool is_captured(StreamHandle stream);

// Runs a destructor's driver calls. They fail in a forked child, once the driver has shut down at
// exit, and after a fault, and in each case there is nothing left to free or to wait for.
template <class Action>
void clean_up(ContextHandle context, Action action) noexcept {
  try {
    const ContextScope scope(context);
    action();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

struct Stream {
  static constexpr std::uint64_t kLegacyId = ~std::uint64_t{0};

  StreamHandle handle = nullptr;
  // A handle can be given to a new stream while the old one still has work. An id cannot.
  std::uint64_t id = kLegacyId;

  // Whether it outlives the buffers used on it, as the legacy stream and a Caller's do.
  bool lasts = true;

  static Stream of(std::uintptr_t handle);
  // This thread's stream on the `device`th GPU. It needs the context only outside a CallerScope.
  static Stream current(int device);
  // The handle that this thread's StreamScopes give the device of the current context.
  static std::uintptr_t chosen();

  bool is_legacy() const { return id == kLegacyId; }
};

using Event = std::shared_ptr<OpaqueEvent>;

Event new_event(unsigned flags = kEventWithoutTiming);
// Happens when the work now on `stream` is done.
Event record_event(StreamHandle stream);
bool has_happened(const Event& event);

// The last work that one stream did on a buffer. A user's stream may be destroyed before the buffer
// is, so its event is recorded at once. That of a stream that lasts is recorded only if something
// comes to wait for it, and programs that use no other stream record none.
struct Use {
  Stream stream;
  Event event;

  // The work now on `stream`.
  static Use of(Stream stream);

  // Whether it has no event, and a capture keeps it from getting one.
  bool is_out_of_reach() const { return !event && is_captured(stream.handle); }
  const Event& recorded();
};

using Uses = SmallVector<Use, 2>;

// The work that may still be pending on one buffer. Reads on different streams may overlap; a write
// overlaps nothing.
class History {
 public:
  // Makes `stream` wait for the work of other streams that `access` conflicts with.
  void order(Stream stream, gpu::Access access);
  // The same for a stream that is being captured. A graph cannot wait for work outside it, so the
  // host does.
  void order_capture(Stream stream, gpu::Access access);
  void add(const Use& use, gpu::Access access);

  // Whether no other stream has any work.
  bool only_on(std::uint64_t stream);
  Uses uses();

 private:
  struct Entry {
    Use use;
    gpu::Access access = gpu::Access::read;
  };

  template <class Wait>
  void for_each_conflict(Stream stream, gpu::Access access, Wait wait);

  std::mutex mutex_;
  SmallVector<Entry, 2> entries_;  // The last write, then at most one read for each stream.
};

}  // namespace serrate::detail::cuda_engine
