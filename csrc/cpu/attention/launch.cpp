// The attention family: threads take tasks, and run one pass over each of their problems.
#include "cpu/attention/backward.hpp"
#include "cpu/attention/forward.hpp"
#include "cpu/families.hpp"

namespace serrate::detail::cpu {
namespace attention {
namespace {

template <class Pass>
void run_tasks(const Tiling& tiling, const Schedule& schedule, const auto& argument) {
  Tasks tasks(std::ssize(schedule.tasks));
  const auto work = [&] {
    auto taken = tasks.take();
    if (!taken) return;
    for (Pass pass(tiling, argument); taken; taken = tasks.take()) {
      const Task& task = schedule.tasks[*taken];
      Problem problem(tiling, task.problems.begin);
      for (std::int64_t left = task.problems.size(); left > 1; --left) {
        const Problem next = problem.next();
        pass.run(problem, task, &next);
        problem = next;
      }
      pass.run(problem, task, nullptr);
    }
  };
  schedule.threaded&& schedule.tasks.size() > 1 ? on_every_thread(work) : work();
}

}  // namespace
}  // namespace attention

void run_attention(const AttentionLaunch& launch, Pool& pool) {
  using namespace attention;
  const Tiling tiling(launch);
  const Schedule schedule(tiling);
  if (launch.gradients) return run_tasks<Backward>(tiling, schedule, *launch.gradients);
  if (schedule.chunked.empty()) return run_tasks<Forward>(tiling, schedule, nullptr);

  const BufferPtr buffer = pool.allocate(schedule.partial_bytes);
  auto* partials = static_cast<std::byte*>(buffer->data);
  run_tasks<Forward>(tiling, schedule, partials);
  // A chunk has over a thousand keys, so one thread merges them in little time.
  const Forward pass(tiling, partials);
  for (const ChunkedProblem& chunked : schedule.chunked) pass.merge(chunked);
}

}  // namespace serrate::detail::cpu
