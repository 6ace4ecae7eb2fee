// The kernel families, for any GPU framework. An engine adds memory, a compiler and a way to
// launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "gpu/codegen/source.hpp"
#include "gpu/matmul/tiling.hpp"
#include "gpu/runtime/arguments.hpp"
#include "gpu/runtime/module_cache.hpp"
#include "program/engine.hpp"

namespace serrate::detail::gpu {

// What the segment and sort families derive from a batch's lengths (see kernels/schedule.h).
struct Schedule {
  ScheduleCounts counts = {};
  BufferPtr buffer;  // Holds the lists.
  Memory mediums;    // Null if teams are offered every segment.
  Memory chunks;     // These two are null if all lengths are equal.
  Memory groups;
  bool has_unused = false;  // Whether the counts are only bounds.
};

// The most entries that a table's lists can need, and the bytes of a schedule with that room.
ScheduleCounts schedule_room(const SegmentTable& table);
i64 schedule_bytes(ScheduleCounts room);
// The schedule at `offset` in `buffer`, with a team for every entry that it has room for.
Schedule schedule_at(BufferPtr buffer, i64 offset, ScheduleCounts room, const SegmentTable& table);

class GpuEngine : public Engine, public TableChecker {
 public:
  void run(const MapLaunch& map) final;
  void run(const SegmentLaunch& segment) final;
  void run(const MoveLaunch& move) final;
  void run(const ScatterLaunch& scatter) final;
  void run(const SortLaunch& sort) final;
  void run(const MatmulLaunch& matmul) override;
  LengthSummary make_offsets(Memory lengths, std::int64_t count, Memory offsets) final;
  void raise_faults() final;

  TableChecker* table_checker() final { return this; }
  void fill_table(SegmentTable& table, const TableSource& source) final;
  BufferPtr compare_tables(const SegmentTable& a, const SegmentTable& b) final;
  void spoil(std::span<const Memory> flags, std::span<Buffer* const> buffers) final;
  void poll_faults() final;

 protected:
  explicit GpuEngine(int units, const Target& target = {}) : units_(units), target_(target) {}

  // The device's multiprocessors.
  int units() const { return units_; }

  // Compiles a source after the engine's dialect header, or finds it on disk. Null if one of its
  // kernels turns out too large for the source's blocks.
  virtual ModulePtr load(const Source& source) = 0;
  virtual void launch(const Module& module, int kernel, i64 blocks, const Arguments& arguments) = 0;
  virtual void copy(Memory to, Memory from, std::size_t bytes) = 0;
  virtual void zero(Memory to, std::size_t bytes) = 0;
  // A zeroed Fault that the host can read in place while kernels run, or null if the framework has
  // no such memory. It is never freed, since a captured graph may refer to it.
  virtual Buffer* new_polled_fault() { return nullptr; }
  // Waits for this thread's stream, if the framework has polled faults.
  virtual void finish_stream() {}

  // From the cache, or else written for the device, with smaller blocks until they fit.
  template <class Write>
  ModulePtr module_for(const Program* program, std::string_view variant, const Write& source_for) {
    return modules_.get(program, variant, [&] { return load_fitting(source_for); });
  }

  // Cuts the strips before, and merges the parts after, with the first two kernels of `module`.
  // `launch_tiles` is given the arguments (shape, strips, a, b, out, partials).
  void run_tiles(const Module& module, const MatmulLaunch& matmul, const Tiling& tiling,
                 const std::function<void(const Arguments&)>& launch_tiles);

 private:
  static constexpr std::size_t kMaxModules = 1024;

  // Stands aligned copies in for the rare operands that start between two of a kernel's vectors, so
  // that alignment needs no kernel of its own.
  class Realigner {
   public:
    explicit Realigner(GpuEngine& engine) : engine_(engine) {}
    Argument input(Memory memory, i64 bytes, int alignment);
    Argument output(Memory memory, i64 bytes, int alignment);
    void write_back();

   private:
    struct StandIn {
      BufferPtr buffer;
      Memory output;  // Null for an input.
    };

    GpuEngine& engine_;
    std::vector<StandIn> stand_ins_;
  };

  struct FaultRecord {
    std::uint64_t thread;
    std::weak_ptr<void> thread_life;  // Expires when the thread ends.
    BufferPtr buffer;
    bool is_unread;  // Whether a kernel has been given it since the host last looked.
  };

  ModulePtr load_fitting(const std::function<Source(const Target&)>& source_for);

  // This thread's, for a kernel that checks. Null if the Caller wants no faults.
  Argument fault_record();
  // Where this thread keeps its polled record, which is null until a CallerScope needs it.
  Buffer*& polled_fault();
  // Reads and clears a record, and throws what it held.
  void raise_fault_in(const BufferPtr& record);
  // Drops the records of threads that have ended, and prints the faults that they never saw.
  void retire_fault_records();

  ModulePtr move_module(int unit_bytes);
  ModulePtr length_module();
  ModulePtr table_module();
  // As make_offsets, without waiting. The batch's LengthRange ends the buffer that it returns.
  BufferPtr queue_offsets(Memory lengths, i64 count, Memory offsets);
  Schedule schedule_for(const Segmentation& batch);
  Schedule build_schedule(const SegmentTable& table);
  // Clears the schedule at `place`, and lists the table's segments in it.
  void queue_schedule(const SegmentTable& table, ScheduleCounts room, Memory place);
  void run_long_segments(const Module& module, const SegmentLaunch& segment, Geometry geometry,
                         const Schedule& schedule, SegmentShape shape, const Arguments& operands);

  void run_long_sort(const Module& module, const Schedule& schedule, SortShape& shape,
                     const Arguments& common);

  int units_;
  Target target_;
  ModuleCache modules_{kMaxModules};

  std::mutex fault_mutex_;  // Never held while waiting for the device.
  std::vector<FaultRecord> fault_records_;
};

inline Argument offsets_of(const Segmentation& batch) {
  return batch.segments != nullptr ? reads(batch.segments->offsets) : reads(Memory{});
}

// Buffers that an engine allocates start at a multiple of 16 bytes.
inline bool is_aligned(Memory memory, int alignment) {
  return reinterpret_cast<std::uintptr_t>(memory.address()) % alignment == 0;
}

}  // namespace serrate::detail::gpu
