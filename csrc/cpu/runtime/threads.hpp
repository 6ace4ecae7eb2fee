// Parallel loops. How work is split decides which thread computes a value, and never changes the
// value.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

namespace serrate::detail::cpu {

// The indices from `begin` up to `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// Part `index` of `size` things that are cut into `parts` near-equal parts.
inline Range part_of(std::int64_t size, std::int64_t parts, std::int64_t index) {
  if (parts == 1) return {0, size};  // Saves small calls a division.
  const auto start = [=](std::int64_t i) { return size / parts * i + std::min(i, size % parts); };
  return {start(index), start(index + 1)};
}

// How many tasks to split `work` into. One unit of work is one kernel call on one element. A result
// of 1 means that threads would cost more than they save.
std::int64_t task_count(std::int64_t work);

// A work queue of the indices below a count: each goes to exactly one thread.
class Tasks {
 public:
  explicit Tasks(std::int64_t count) : count_(count) {}

  std::optional<std::int64_t> take() {
    const std::int64_t task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_ ? std::optional(task) : std::nullopt;
  }

 private:
  std::int64_t count_;
  std::atomic<std::int64_t> next_ = 0;
};

// Calls `body` once on every thread, and rethrows the first exception.
void on_every_thread(const std::function<void()>& body);

// Calls `body(tasks)` on each thread that takes part. It sets up what the thread needs, then takes
// tasks until none is left.
template <class Body>
void share_tasks(std::int64_t count, Body body) {
  Tasks tasks(count);
  if (count <= 1) return body(tasks);
  on_every_thread([&] { body(tasks); });
}

}  // namespace serrate::detail::cpu
