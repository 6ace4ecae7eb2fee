#include "opencl/queue.hpp"

#include <algorithm>

namespace serrate::detail::opencl_engine {
namespace {

class QueueMark final : public Mark {
 public:
  explicit QueueMark(EventHandle event) : event_(event) {}

  // A negative status is an error, which `wait` reports.
  bool reached() const override {
    return ask<Status>(loader().event_info, event_.get(), kEventStatus) <= kComplete;
  }

  void wait() const override {
    EventHandle event = event_.get();
    check(loader().wait(1, &event), "finish the queued work");
  }

  double seconds_since(const Mark& earlier) const override {
    const std::int64_t start = static_cast<const QueueMark&>(earlier).nanoseconds();
    return 1e-9 * static_cast<double>(std::max<std::int64_t>(nanoseconds() - start, 0));
  }

 private:
  std::int64_t nanoseconds() const {
    return ask<std::int64_t>(loader().event_time, event_.get(), kEndTime);
  }

  OwnedEvent event_;
};

}  // namespace

Queue::Queue(const FoundDevice& found) : device(found) {
  const std::array<std::intptr_t, 3> properties = {
      kContextPlatform, reinterpret_cast<std::intptr_t>(device.platform), 0};
  context = create("open the device", loader().context_create, properties.data(), 1, &device.handle,
                   nullptr, nullptr);
  handle = create("create a queue", loader().queue_create, context, device.handle, kProfilingQueue);
}

void Queue::finish() const { check(loader().finish(handle), "finish the queued work"); }

MarkPtr Queue::mark() const {
  EventHandle event = nullptr;
  check(loader().marker(handle, 0, nullptr, &event), "mark the queue");
  auto mark = std::make_shared<QueueMark>(event);
  check(loader().flush(handle), "start the queued work");
  return mark;
}

}  // namespace serrate::detail::opencl_engine
