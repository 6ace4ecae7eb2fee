// What goes with Hopper's `wgmma`. The instruction itself spells out every register, so the emitter
// writes it for each width (see cuda/tensor_cores.hpp).

// Lets TMA and `wgmma` see what this thread wrote to shared memory.
INLINE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Tells `wgmma` where 16 steps of the depth lie, from `depth` on. The operand is made of blocks of
// 128-byte runs that start `block_bytes` apart, and the 16-byte pack p of run r is at p ^ r % 8.
template <bool kKMajor>
INLINE u64 wgmma_descriptor(u32 address, u32 block_bytes, int depth) {
  constexpr u64 kSwizzle128 = 1;
  constexpr u64 kToNextRuns = 8 * 128;                   // They come in eights.
  const u64 to_next_lines = kKMajor ? 16 : block_bytes;  // Unused where lines are runs.
  const u32 offset = kKMajor ? depth / 64 * block_bytes + depth % 64 * 2 : depth * 128;
  const u32 start = address % (1 << 18) / 16 + offset / 16;
  return kSwizzle128 << 62 | kToNextRuns / 16 << 32 | to_next_lines / 16 << 16 | start;
}

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from reading sums before the wait that completes them.
template <int kAccumulators>
INLINE void fence_registers(f32 (&sums)[kAccumulators]) {
  UNROLLED for (int i = 0; i < kAccumulators; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
