// Helpers for every kernel.
//
// The portable kernels keep to what CUDA C++ and OpenCL C 1.2 share. Each engine puts a dialect
// header before them, which spells the rest (see cuda/dialect.cuh and opencl/dialect.cl).
//
// The emitter provides kBlockThreads, a power of two from 1 to 256, and kWarp, which is 32 if
// HAS_WARPS and otherwise 1. Every thread of a block reaches each block_barrier, or none does.

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// Gives a kernel's BUFFER(type, name) its name, as a pointer.
#define OPEN(type, name) GLOBAL type* const name = START(type, name)

// With kWarp = 1 the warp collectives are trivial. So code that is written for any kWarp runs on
// devices that promise nothing about warps.
#if !HAS_WARPS
#define warp_barrier()
#define warp_ballot(holds) ((u32)(holds))
#define warp_agreeing(word, bit) 1u
#define warp_shuffle(type, value, lane) (value)
#endif

// Ends code that has barriers and that not every block runs. Without it, PoCL 3 sends all threads
// the way of thread 0 at the branches after the last barrier.
INLINE void rejoin_block(void) {
  if (!HAS_WARPS) block_barrier();
}

INLINE i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 larger(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 divide_up(i64 a, i64 b) { return (i64)((u64)(a + b - 1) / (u64)b); }

INLINE i64 quotient(i64 n, Divisor divisor) {
  return (i64)((multiply_high((u64)n, divisor.magic) + (u64)n) >> (int)divisor.shift);
}

// Of the threads that find something wrong, the first one notes it. `fault` is null if nobody wants
// to know. The host may be watching `noted`.
INLINE void note_fault(GLOBAL Fault* fault, i64 kind, i64 indexer, i64 index, i64 size) {
  if (!fault || fetch_add(&fault->claims, 1) != 0) return;
  fault->kind = kind;
  fault->indexer = indexer;
  fault->index = index;
  fault->size = size;
  memory_fence();
  fault->noted = 1;
}

INLINE int warp_index(void) { return (int)((u32)thread_index() / kWarp); }
INLINE int lane_index(void) { return thread_index() & (kWarp - 1); }

// Of a ballot in which some lane voted.
INLINE int last_lane(u32 lanes) { return 31 - leading_zeros(lanes); }
INLINE int first_lane(u32 lanes) { return last_lane(lanes & (0u - lanes)); }

// The sum of `value` over this lane and those before it.
INLINE u64 scan_warp(u64 value) {
  UNROLLED for (int distance = 1; distance < kWarp; distance *= 2) {
    const u64 earlier = warp_shuffle(u64, value, (lane_index() - distance) & (kWarp - 1));
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

// The sum of `value` over the earlier threads of the block. `total` gets that over all of them.
INLINE u64 sum_before(u64 value, u64* total, LOCAL u64* warp_sums) {
  const u64 in_warp = scan_warp(value);
  block_barrier();  // The previous call may still be reading.
  if (lane_index() == kWarp - 1) warp_sums[warp_index()] = in_warp;
  block_barrier();
  u64 before = 0;
  u64 all = 0;
#pragma unroll 8
  for (int warp = 0; warp < kBlockThreads / kWarp; ++warp) {
    before = warp == warp_index() ? all : before;
    all += warp_sums[warp];
  }
  *total = all;
  return before + in_warp - value;
}
