// Partitions a batch of GEMMs into tasks for the threads. There is no split-K, so results do not
// depend on the partition.
//
// The problems are laid end to end on a cost axis, which is cut into equal parts. A part may hold
// thousands of tiny problems, or some rows of a large one. The columns are cut into blocks, and a
// task is one column block of one part. Tasks write disjoint memory, so threads never synchronize.
#pragma once

#include <cstdint>

#include "cpu/matmul/problem.hpp"

namespace serrate::detail::cpu {

// The alignment and size that a kernel requires of its subproblems.
struct Grain {
  std::int64_t rows;         // A subproblem starts at a multiple of this,
  std::int64_t columns;      // and of this.
  std::int64_t max_columns;  // A multiple of `columns`.
};

// A row of one problem. The batch ends at row 0 of the problem after the last.
struct BatchRow {
  std::int64_t problem;
  std::int64_t row;
};

struct Task {
  BatchRow begin;
  BatchRow end;
  Range columns;
};

class Partition {
 public:
  Partition(const GemmBatch& batch, const Grain& grain);

  std::int64_t count() const { return parts_ * column_blocks_; }
  // Whether there is enough work for more than one thread.
  bool shared() const { return shared_; }
  // An upper bound on the sizes of any subproblem.
  GemmProblem largest() const;
  Task operator[](std::int64_t index) const;

 private:
  std::int64_t position(std::int64_t problem) const;
  BatchRow start_of(std::int64_t part) const;
  std::int64_t work() const;
  void choose_cuts(std::int64_t most_tasks);

  const GemmBatch& batch_;
  Grain grain_;
  GemmProblem largest_;
  std::int64_t panels_;  // The columns, in grains.
  std::int64_t threads_ = 1;
  std::int64_t parts_ = 1;
  std::int64_t column_blocks_;
  std::int64_t longest_whole_ = 0;  // A problem of up to this cost is never split.
  bool shared_ = false;
};

}  // namespace serrate::detail::cpu
