// Many threads call every kernel family at once, on shared arrays and through cold caches. Each
// must get the bits that one thread gets alone. ThreadSanitizer runs this too.
#include <cstdio>
#include <latch>
#include <serrate/serrate.hpp>
#include <thread>
#include <vector>

#include "check.hpp"

namespace sr = serrate;
using Results = std::vector<std::vector<double>>;

namespace {

constexpr int kCallers = 4;
constexpr int kRounds = 3;

struct Work {
  // Large enough that the CPU shares each call among its own threads too.
  explicit Work(sr::Device device)
      : rows(sr::randn({lengths.total(), 4}, 1, sr::DType::float32, device)),
        weights(sr::randn({4, 4}, 2, sr::DType::float32, device)) {}

  Results run() const {
    const sr::Ragged r(rows, lengths);
    const sr::Ragged alike(rows, equal_lengths);
    const sr::Ragged order = sr::argsort(sr::index(r, {sr::Ellipsis{}, 0}), {.axis = 1});
    const sr::Grouping by = sr::group_by(order.values() % 7, 7);
    Results results;
    for (const sr::Array& each : std::vector<sr::Array>{
             r * alike, centered({r})[0], sr::cumulative_sum(r, {.axis = 1}), sr::to_padded(r),
             sr::take(rows, order, 0), by.ungroup(by.group(rows)), sr::matmul(r, weights)}) {
      results.push_back(each.to_vector<double>());
    }
    results.push_back({static_cast<double>(thrown<sr::ValueError>([&] { r + rows; }).size())});
    sr::empty_cache(rows.device());
    return results;
  }

  sr::Segments lengths = sr::Segments::from_lengths({3, 0, 90'000, 40, 3000});
  sr::Segments equal_lengths = sr::Segments::from_offsets(lengths.offsets());
  sr::Tensor rows;
  sr::Tensor weights;
  sr::Fused centered = sr::fuse([](const std::vector<sr::Array>& in) {
    return std::vector{in[0] - sr::mean(in[0], {.axis = 1, .keepdims = true})};
  });
};

void call_at_once(sr::Device device) {
  const std::int64_t bytes_before = sr::stats(device).bytes_in_use;
  for (int round = 0; round < kRounds; ++round) {
    const Work work(device);
    std::vector<Results> results(kCallers);
    std::latch start(kCallers);
    std::vector<std::thread> callers;
    callers.reserve(kCallers);
    for (int i = 0; i < kCallers; ++i) {
      callers.emplace_back([&, i] {
        start.arrive_and_wait();
        sr::set_num_threads(i + 1);
        results[i] = work.run();
      });
    }
    for (std::thread& each : callers) each.join();
    check(results == std::vector(kCallers, work.run()), "threads get what one thread gets");
  }
  sr::synchronize(device);
  check(sr::stats(device).bytes_in_use - bytes_before < 1024, "the counters add up");
}

}  // namespace

int main() try {
  for (const sr::Device device : sr::devices()) {
    std::printf("%s\n", sr::to_string(device).c_str());
    call_at_once(device);
  }
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
