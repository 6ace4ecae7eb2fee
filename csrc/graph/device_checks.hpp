// Validates segment lengths on a GPU without synchronizing with the host.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/value.hpp"

namespace serrate::detail {

// Collects the checks of lengths that one op or fused call leaves to the GPU. The host never reads
// their outcome, so the call ends with a kernel that fills its float results with NaN if any
// failed.
//
// Only a thread's outermost instance is active. Nested ops add their checks to it.
class DeviceChecks {
 public:
  DeviceChecks();
  ~DeviceChecks();
  DeviceChecks(const DeviceChecks&) = delete;
  DeviceChecks& operator=(const DeviceChecks&) = delete;

  // Call it for each input before anything runs. In a CallerScope it also throws any fault that an
  // earlier call's kernels have reported by now.
  void note_input(const Value& input);

  // Add a check to the active instance. There is none while tracing: replay adds them then.
  static void note(const SegmentTablePtr& table);
  static void note_equal(const SegmentTablePtr& a, const SegmentTablePtr& b);

  bool any() const { return !tables_.empty() || !pairs_.empty(); }
  // Launches the kernel that fills the results with NaN on failure. Views of `inputs` are skipped.
  void finish(std::span<const ValuePtr> results, std::span<const ValuePtr> inputs) const;

 private:
  void finish_on(Device device, std::span<const ValuePtr> results,
                 std::span<const ValuePtr> inputs) const;

  bool is_outermost_;
  Device polled_;
  std::vector<SegmentTablePtr> tables_;
  std::vector<std::pair<SegmentTablePtr, SegmentTablePtr>> pairs_;
};

}  // namespace serrate::detail
