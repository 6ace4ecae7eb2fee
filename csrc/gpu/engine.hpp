// An Engine for any GPU framework: it hands each launch to its family's folder. A framework adds
// memory and the rest of Runtime.
#pragma once

#include "gpu/attention/launch.hpp"
#include "gpu/group/launch.hpp"
#include "gpu/map/launch.hpp"
#include "gpu/mask/launch.hpp"
#include "gpu/matmul/launch.hpp"
#include "gpu/move/launch.hpp"
#include "gpu/nearest/launch.hpp"
#include "gpu/offsets/checked_tables.hpp"
#include "gpu/offsets/launch.hpp"
#include "gpu/scatter_add/launch.hpp"
#include "gpu/search/launch.hpp"
#include "gpu/segment/launch.hpp"
#include "gpu/select/launch.hpp"
#include "gpu/sort/launch.hpp"
#include "gpu/window/launch.hpp"
#include "program/engine.hpp"

namespace serrate::detail::gpu {

class GpuEngine : public Engine, public TableChecker, public Runtime {
 public:
  void run(const MapLaunch& map) final { gpu::run(*this, map); }
  void run(const SegmentLaunch& segment) final { gpu::run(*this, segment); }
  void run(const WindowLaunch& window) final { gpu::run(*this, window); }
  void run(const MaskLaunch& mask) final { gpu::run(*this, mask); }
  void run(const MoveLaunch& move) final { gpu::run(*this, move); }
  void run(const ScatterLaunch& scatter) final { gpu::run(*this, scatter); }
  void run(const SortLaunch& sort) final { gpu::run(*this, sort); }
  void run(const SelectLaunch& select) final { gpu::run(*this, select); }
  void run(const OrderStatisticsLaunch& select) final { gpu::run(*this, select); }
  void run(const SearchLaunch& search) final { gpu::run(*this, search); }
  void run(const ScatterAddLaunch& add) final { gpu::run(*this, add); }
  void run(const LeaderLaunch& leaders) final { gpu::run(*this, leaders); }
  void run(const MatmulLaunch& matmul) override { gpu::run(*this, matmul); }
  void run(const AttentionLaunch& attention) override { gpu::run(*this, attention); }
  void run(const NearestLaunch& nearest) final { gpu::run(*this, nearest); }
  LengthSummary make_offsets(Memory lengths, std::int64_t count, Memory offsets) final {
    return gpu::make_offsets(*this, lengths, count, offsets);
  }
  void raise_faults() final { faults().raise(); }

  TableChecker* table_checker() final { return this; }
  void fill_table(SegmentTable& table, const TableSource& source) final {
    gpu::fill_table(*this, table, source);
  }
  BufferPtr compare_tables(const SegmentTable& a, const SegmentTable& b) final {
    return gpu::compare_tables(*this, a, b);
  }
  void spoil(std::span<const Memory> flags, std::span<Buffer* const> buffers) final {
    gpu::spoil(*this, flags, buffers);
  }
  void poll_faults() final { faults().poll(); }

 protected:
  explicit GpuEngine(int multiprocessors, const Target& target = {})
      : Runtime(multiprocessors, target) {}
};

}  // namespace serrate::detail::gpu
