// The attention family: threads take tasks, and run one pass over each of their problems.
#include <algorithm>
#include <span>

#include "cpu/attention/backward.hpp"
#include "cpu/attention/forward.hpp"
#include "cpu/families.hpp"

namespace serrate::detail::cpu {
namespace attention {
namespace {

template <class Pass>
void run_tasks(const Tiling& tiling, std::span<const Task> all, bool threaded,
               const auto&... arguments) {
  Tasks tasks(std::ssize(all));
  const auto work = [&] {
    auto taken = tasks.take();
    if (!taken) return;
    for (Pass pass(tiling, arguments...); taken; taken = tasks.take()) {
      const Task& task = all[*taken];
      Problem problem(tiling, task.problems.begin);
      for (std::int64_t left = task.problems.size(); left > 1; --left) {
        const Problem next = problem.next();
        pass.run(problem, task, &next);
        problem = next;
      }
      pass.run(problem, task, nullptr);
    }
  };
  (threaded && all.size() > 1) ? on_every_thread(work) : work();
}

void run_backward(const Tiling& tiling, Schedule schedule, const AttentionGradients& gradients,
                  Pool& pool) {
  const AttentionLaunch& launch = tiling.launch;
  const auto run = [&](std::span<const Task> tasks, std::byte* deltas) {
    run_tasks<Backward>(tiling, tasks, schedule.threaded, gradients, deltas);
  };
  const auto writes_dq = [](const Task& task) { return task.results != Results::of_keys; };
  const bool is_half = launch.dtype == DType::float16 || launch.dtype == DType::bfloat16;
  if (!is_half || std::ranges::all_of(schedule.tasks, writes_dq))
    return run(schedule.tasks, nullptr);

  // Tasks of keys wait for the deltas, or each would have to pass over all the keys.
  const Problem last(tiling, launch.queries.count - 1, launch.groups - 1);
  const BufferPtr buffer =
      pool.allocate((last.columns_before() + last.columns) * std::int64_t{sizeof(float)});
  auto* deltas = static_cast<std::byte*>(buffer->data);
  const auto of_keys = std::ranges::stable_partition(schedule.tasks, writes_dq);
  run({schedule.tasks.begin(), of_keys.begin()}, deltas);
  run(of_keys, deltas);
}

}  // namespace
}  // namespace attention

void run_attention(const AttentionLaunch& launch, Pool& pool) {
  using namespace attention;
  const Tiling tiling(launch);
  if (launch.gradients) return run_backward(tiling, Schedule(tiling), *launch.gradients, pool);
  const Schedule schedule(tiling);
  if (schedule.chunked.empty())
    return run_tasks<Forward>(tiling, schedule.tasks, schedule.threaded, nullptr);

  const BufferPtr buffer = pool.allocate(schedule.partial_bytes);
  auto* partials = static_cast<std::byte*>(buffer->data);
  run_tasks<Forward>(tiling, schedule.tasks, schedule.threaded, partials);
  // A chunk has over a thousand keys, so one thread merges them in little time.
  const Forward pass(tiling, partials);
  for (const ChunkedProblem& chunked : schedule.chunked) pass.merge(chunked);
}

}  // namespace serrate::detail::cpu
