// Hopper's TMA, and the barriers in shared memory that it signals.

// A phase ends once `count` threads have arrived, and all the bytes that they announced.
struct MBarrier {
  u64 state;

  METHOD void prepare(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count)
                 : "memory");
  }

  METHOD void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  METHOD void arrive_and_expect(int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  // For the end of the phase with that parity. A new barrier is in phase 0, as if 1 had just ended.
  METHOD void wait(u32 parity) {
    u32 ended;
    do {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          " selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(parity)
          : "memory");
    } while (!ended);
  }
};

// For some of the block's warps.
template <int kThreads>
INLINE void partial_barrier() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

// True in one lane of the warp.
INLINE bool elect() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(chosen));
  return chosen;
}

// Starts to copy the box at these coordinates, with zeros for what lies outside the tensor.
INLINE void tma_load(void* to, const TensorMap& map, int x, int y, int z, int w,
                     MBarrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w),
        "r"(shared_address(&barrier))
      : "memory");
}

// Starts to copy a box out, but for what lies outside the tensor.
INLINE void tma_store(const TensorMap& map, int x, int y, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
      "r"(x), "r"(y), "r"(shared_address(from))
      : "memory");
}

INLINE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until the stores that this thread committed have read their boxes.
INLINE void tma_store_wait() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

// Rounds 16 by 16 of a warp's sums. Lane l gives the address of row l % 16, from column l / 16 * 8.
INLINE void stmatrix(void* to, const f32* sums) {
  u32 words[4];
  UNROLLED for (int i = 0; i < 4; ++i) words[i] = pack_halves(sums[2 * i], sums[2 * i + 1]);
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(to)),
      "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
      : "memory");
}

// Runs of 128 bytes as TMA swizzles them: the 16-byte pack p of run r is at p ^ r % 8.
struct alignas(1024) Box {
  Stored at[kBoxSide][kBoxSide];
};

// Tells `wgmma` where 16 steps of the depth lie, for the lines of consecutive boxes.
template <bool kKMajor>
INLINE u64 box_descriptor(const Box* boxes, int depth) {
  return wgmma_descriptor<kKMajor>(shared_address(boxes), sizeof(Box), depth);
}
