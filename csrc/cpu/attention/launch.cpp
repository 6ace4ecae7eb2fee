// The attention family: threads take tasks, and run one pass over each of their problems.
#include "cpu/attention/backward.hpp"
#include "cpu/attention/forward.hpp"
#include "cpu/families.hpp"

namespace serrate::detail::cpu {
namespace attention {
namespace {

template <class Pass>
void run(const Tiling& tiling) {
  const std::vector<Task> list = schedule(tiling);
  const std::int64_t groups = tiling.launch.groups;
  share_tasks(std::ssize(list), [&](Tasks& tasks) {
    Pass pass(tiling);
    while (const auto taken = tasks.take()) {
      const Task& task = list[*taken];
      for (std::int64_t i = task.problems.begin; i < task.problems.end; ++i) {
        pass.run({tiling, i / groups, i % groups}, task);
      }
    }
  });
}

}  // namespace
}  // namespace attention

void run_attention(const AttentionLaunch& launch) {
  using namespace attention;
  (launch.gradients ? run<Backward> : run<Forward>)(Tiling(launch));
}

}  // namespace serrate::detail::cpu
