// The matmul family: picks the tiny, GEMV or packed GEMM path by shape, and runs the tasks of its
// partition on the threads.
#include <cstring>
#include <optional>

#include "cpu/families.hpp"
#include "cpu/matmul/epilogue.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemv.hpp"
#include "cpu/matmul/partition.hpp"
#include "cpu/matmul/reduction.hpp"
#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

// Enough rows to avoid false sharing, even in one column of 2-byte elements.
constexpr std::int64_t kNarrowGrain = kLineBytes / 2;

// Below these sizes, paired kernels would work mostly on padding.
constexpr std::int64_t kMinPairedDepth = 32;
constexpr std::int64_t kMinPairedColumns = 16;

// A product of fewer multiplications does not repay their set-up.
constexpr double kMinPairedWork = 32 * 32 * 32;

bool has_contiguous_axis(const MatmulOperand& x, std::int64_t across) {
  return x.column_stride == 1 || (x.row_stride == 1 && across > 1);
}

MatmulOperand transposed(MatmulOperand x) {
  std::swap(x.row_stride, x.column_stride);
  return x;
}

// The launch as a matrix times a column vector, if Gemv can read that matrix.
std::optional<MatmulLaunch> as_gemv(const MatmulLaunch& launch) {
  if (launch.columns == 1 && has_contiguous_axis(launch.a, launch.rows)) return launch;
  if (launch.rows != 1 || launch.cut == Cut::rows) return {};
  // A row vector has the same layout as its transpose, so compute b' a' instead.
  MatmulLaunch turned = launch;
  turned.a = transposed(launch.b);
  turned.b = transposed(launch.a);
  std::swap(turned.rows, turned.columns);
  if (has_contiguous_axis(turned.a, turned.rows)) return turned;
  return {};
}

// The path for a `b` of a few vectors. It needs no scratch.
class TinyGemm {
 public:
  static bool suits(const MatmulKernels& kernels, const MatmulLaunch& launch) {
    // Gemv is faster here, since it vectorizes along the rows.
    const bool long_columns =
        launch.columns == 1 && launch.a.row_stride == 1 && launch.rows > kernels.lanes;
    return launch.cut != Cut::depth && launch.depth <= kTinyDepth &&
           launch.columns <= kernels.lanes && !long_columns;
  }

  TinyGemm(const MatmulKernels& kernels, const GemmProblem& /*largest*/) : kernels_(kernels) {}

  void multiply(const GemmProblem& x) const {
    kernels_.multiply_tiny(x.a, x.b, x.out, x.rows, x.columns, x.depth);
  }

 private:
  const MatmulKernels& kernels_;
};

// If the rows may be a segment's, the choice ignores their number, so that the segment has the same
// bits in any batch.
const MatmulKernels& gemm_kernels(const MatmulKernels* kernels, const GemmProblem& largest,
                                  bool ragged_rows) {
  const double work = static_cast<double>(largest.rows) * static_cast<double>(largest.depth) *
                      static_cast<double>(largest.columns);
  const bool pairs = kernels->paired_gemm != nullptr && largest.depth >= kMinPairedDepth &&
                     largest.columns >= kMinPairedColumns &&
                     (ragged_rows || work >= kMinPairedWork);
  return pairs ? *kernels->paired_gemm : *kernels;
}

void clear(const GemmProblem& problem) {
  for (std::int64_t row = 0; row < problem.rows; ++row) {
    std::memset(problem.out.data + row * problem.out.stride * problem.size, 0,
                problem.columns * problem.size);
  }
}

// Calls `multiply` on each subproblem of a task. One with no depth is zeroed instead, unless an
// epilogue takes its sums.
template <class Multiply>
void for_each_subproblem(const GemmBatch& batch, const Task& task, Multiply multiply) {
  const std::int64_t end = task.end.problem + (task.end.row > 0 ? 1 : 0);
  for (std::int64_t index = task.begin.problem; index < end; ++index) {
    const GemmProblem whole = batch[index];
    const Range rows = {index == task.begin.problem ? task.begin.row : 0,
                        index == task.end.problem ? task.end.row : whole.rows};
    if (rows.size() == 0) continue;
    const GemmProblem subproblem = whole.subproblem(rows, task.columns);
    subproblem.depth == 0 && subproblem.out.data != nullptr ? clear(subproblem)
                                                            : multiply(subproblem);
  }
}

template <class Path>
void run_task(Path& path, const GemmBatch& batch, const Task& task) {
  for_each_subproblem(batch, task,
                      [&](const GemmProblem& subproblem) { path.multiply(subproblem); });
}

// Runs one subproblem behind, so that the next one's `b` can be prefetched.
void run_task(Gemm& path, const GemmBatch& batch, const Task& task) {
  std::optional<GemmProblem> waiting;
  for_each_subproblem(batch, task, [&](const GemmProblem& subproblem) {
    if (waiting) path.multiply(*waiting, &subproblem);
    waiting = subproblem;
  });
  if (waiting) path.multiply(*waiting, nullptr);
}

// Calls `work(first, tasks)` on each thread that gets a first task.
template <class Work>
void share(const Partition& partition, Work work) {
  Tasks tasks(partition.count());
  const auto start = [&] {
    if (const std::optional<std::int64_t> first = tasks.take()) work(first, tasks);
  };
  partition.shared() ? on_every_thread(start) : start();
}

template <class Path>
void run_batch(const MatmulKernels& loops, const GemmBatch& batch, const Grain& grain) {
  const Partition partition(batch, grain);
  share(partition, [&](std::optional<std::int64_t> task, Tasks& tasks) {
    Path path(loops, partition.largest());
    for (; task; task = tasks.take()) run_task(path, batch, partition[*task]);
  });
}

// Segments that share `b` make one tall GEMM, however short they are.
MatmulLaunch without_needless_cut(MatmulLaunch launch) {
  if (launch.cut == Cut::rows && launch.b.batch_strides[1] == 0) {
    launch.cut = Cut::nothing;
    launch.batch = {1, 1};
  }
  return launch;
}

void run_with_epilogue(const MatmulLaunch& launch) {
  const MatmulLaunch product = without_needless_cut(launch);
  const GemmBatch batch(product);
  const MatmulKernels& loops = gemm_kernels(kernels().matmul[static_cast<int>(launch.dtype)],
                                            batch.largest(), /*ragged_rows=*/true);
  const std::int64_t max_columns = Gemm::max_columns(loops, batch.largest().depth);
  const Partition partition(batch, {loops.tile_rows, loops.tile_columns, max_columns});
  std::optional<SegmentTotals> totals;
  if (launch.epilogue.reducer) totals.emplace(launch, *launch.epilogue.reducer);
  share(partition, [&](std::optional<std::int64_t> task, Tasks& tasks) {
    EpilogueTile epilogue(launch, totals ? &*totals : nullptr);
    Gemm gemm(loops, partition.largest(), &epilogue);
    for (; task; task = tasks.take()) {
      run_task(gemm, batch,
               totals ? totals->in_whole_chunks(batch, partition[*task]) : partition[*task]);
    }
  });
  if (totals) totals->finish();
}

}  // namespace

void run_matmul(const MatmulLaunch& launch) {
  if (launch.epilogue.program != nullptr) return run_with_epilogue(launch);
  const MatmulKernels& loops = *kernels().matmul[static_cast<int>(launch.dtype)];
  if (TinyGemm::suits(loops, launch)) {
    return run_batch<TinyGemm>(loops, GemmBatch(launch), {kNarrowGrain, loops.lanes, loops.lanes});
  }
  const GemmBatch batch(launch);
  const bool ragged_rows = launch.segments != nullptr && launch.cut != Cut::depth;
  const MatmulKernels& gemm = gemm_kernels(&loops, batch.largest(), ragged_rows);
  // A GEMV sums in another order than paired kernels, which a batch of one row must not show.
  const bool keeps_order = gemm.paired && ragged_rows;
  if (const std::optional<MatmulLaunch> gemv = as_gemv(launch); gemv && !keeps_order) {
    return run_batch<Gemv>(loops, GemmBatch(*gemv), {kNarrowGrain, 1, 1});
  }
  const std::int64_t max_columns = Gemm::max_columns(gemm, batch.largest().depth);
  run_batch<Gemm>(gemm, batch, {gemm.tile_rows, gemm.tile_columns, max_columns});
}

}  // namespace serrate::detail::cpu
