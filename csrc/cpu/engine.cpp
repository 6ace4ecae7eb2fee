// The Engine interface on the CPU: memory from the pool, and one function for each kernel family.
#include "cpu/engine.hpp"

#include <pthread.h>

#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include "core/message.hpp"
#include "cpu/families.hpp"
#include "cpu/group/grouper.hpp"
#include "cpu/runtime/host.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/pool.hpp"

namespace serrate::detail::cpu {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  BorrowedBuffer(void* borrowed, std::size_t size, std::function<void()> release)
      : release_(std::move(release)) {
    data = borrowed;
    bytes = size;
  }

  ~BorrowedBuffer() override {
    if (release_) release_();
  }

 private:
  std::function<void()> release_;
};

class ClockMark final : public Mark {
 public:
  bool reached() const override { return true; }
  void wait() const override {}
  double seconds_since(const Mark& earlier) const override {
    const auto& start = static_cast<const ClockMark&>(earlier).time_;
    return std::chrono::duration<double>(time_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

// Every call finishes its work before it returns, so there is nothing to order or wait for.
class CpuEngine final : public Engine, public Grouper {
 public:
  CpuEngine() {
    // A bad setting should fail the first call, whatever its size.
    kernels();
    get_num_threads();

    static std::mutex& pool_mutex = pool_.mutex();
    const auto unlock = [] { pool_mutex.unlock(); };
    pthread_atfork([] { pool_mutex.lock(); }, unlock, unlock);
  }

  BufferPtr allocate(std::size_t bytes) override { return pool_.allocate(bytes); }

  BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release) override {
    return std::make_shared<BorrowedBuffer>(data, bytes, std::move(release));
  }

  void share(Buffer& /*buffer*/, std::uintptr_t /*stream*/) override {}

  void write(Memory to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to.address(), from, bytes);
  }

  void read(void* to, Memory from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from.address(), bytes);
  }

  MarkPtr mark() override { return std::make_shared<ClockMark>(); }
  void synchronize() override {}
  void empty_cache() override { pool_.empty(); }
  std::int64_t bytes_cached() override { return pool_.bytes_cached(); }

  void run(const MapLaunch& launch) override {
    ++counters.launches;
    run_map(launch);
  }

  void run(const SegmentLaunch& launch) override {
    ++counters.launches;
    run_segments(launch, pool_);
  }

  void run(const WindowLaunch& launch) override {
    ++counters.launches;
    run_windows(launch, pool_);
  }

  void run(const MaskLaunch& launch) override {
    ++counters.launches;
    run_mask(launch);
  }

  void run(const MoveLaunch& launch) override {
    ++counters.launches;
    run_move(launch);
  }

  void run(const ScatterLaunch& launch) override {
    ++counters.launches;
    run_scatter(launch);
  }

  void run(const SortLaunch& launch) override {
    ++counters.launches;
    if (launch.group_sizes.buffer != nullptr) return run_group_sort(launch, pool_);
    run_sort(launch, pool_);
  }

  void run(const OrderStatisticsLaunch& launch) override {
    ++counters.launches;
    run_order_statistics(launch, pool_);
  }

  void run(const SelectLaunch& launch) override {
    ++counters.launches;
    run_select(launch, pool_);
  }

  void run(const NearestLaunch& launch) override {
    ++counters.launches;
    run_nearest(launch, pool_);
  }

  void run(const ScatterAddLaunch& launch) override {
    ++counters.launches;
    run_scatter_add(launch, pool_);
  }

  void run(const LeaderLaunch& launch) override {
    ++counters.launches;
    run_leaders(launch, pool_);
  }

  Grouper* grouper() override { return this; }

  std::optional<DistinctKeys> number(const NumberingLaunch& launch) override {
    ++counters.launches;
    return run_numbering(launch, pool_);
  }

  bool suits(const GroupGatherLaunch& launch) const override { return suits_group_gather(launch); }

  void gather(const GroupGatherLaunch& launch) override {
    ++counters.launches;
    run_group_gather(launch);
  }

  void run(const SearchLaunch& launch) override {
    ++counters.launches;
    run_search(launch);
  }

  void run(const AttentionLaunch& launch) override {
    ++counters.launches;
    run_attention(launch, pool_);
  }

  void run(const MatmulLaunch& launch) override {
    ++counters.launches;
    run_matmul(launch);
  }

  LengthSummary make_offsets(Memory lengths, std::int64_t count, Memory offsets) override {
    ++counters.launches;
    return sum_lengths(reinterpret_cast<const std::int64_t*>(lengths.address()), count,
                       reinterpret_cast<std::int64_t*>(offsets.address()));
  }

  std::unique_ptr<const UserModule> compile(const std::string& /*source*/) override {
    fail<ValueError>("the CPU engine has no compiler. Pass a CUDA or an OpenCL device.");
  }

 private:
  Pool pool_{counters};
};

}  // namespace

Engine& open() {
  static Engine* const engine = new CpuEngine();
  return *engine;
}

std::vector<Hardware> hardware() {
  return {{processor_name(), "cpu", usable_memory(), usable_cores(), serrate::cpu()}};
}

}  // namespace serrate::detail::cpu
