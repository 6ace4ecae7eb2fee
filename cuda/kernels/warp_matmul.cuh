// A matrix product on `mma.sync`, for sm_80 and later: half types, TF32 and float64, with any
// strides.
//
// A block computes one tile. Its warps form a grid of 2 by 4, and each keeps its patch's sums in
// registers. Panels of both operands pass through a ring of stages in shared memory: `cp.async`
// fills the later stages while the first is multiplied, which takes one barrier a panel.
//
// A panel keeps its operand's direction, as runs of elements that lie closest in memory, and the
// reads of fragments transpose it where they must. Whatever lies beyond the tile's lines or depth
// is filled with zeros and never read from memory, so no stranger's NaN can get in.
//
// The emitter provides kDeepPadding and kWidePadding, the elements after each run that spread a
// fragment over all banks.

// The depth of one instruction.
constexpr int kStep = sizeof(Stored) == 2 ? 16 : 8;
constexpr int kPack = 16 / sizeof(Stored);

// A lane's share of 16 lines by kStep. It has a word in each quarter: a's go down the lines first,
// and b's along the depth first, so that each half of b's serves one instruction.
struct Fragment {
#if STORED_BYTES == 8
  f64 at[4];
#else
  u32 at[4];
#endif
};

// Adds 16 rows by 8 columns of products to `sums`.
template <class Word>
INLINE void multiply_add(Number* sums, const Word* a, const Word* b) {
#if STORED_BYTES < 8
  asm("mma.sync.aligned.m16n8k"
#if STORED_BYTES == 2
      "16"
#else
      "8"
#endif
      ".row.col.f32." MMA_TYPE "." MMA_TYPE
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#elif __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
  UNROLLED for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
  }
#endif
}

// Starts to copy kCount elements, of which only the first `valid` are read. The rest become zeros.
template <int kCount>
INLINE void copy_async(Stored* to, const Stored* from, int valid) {
  constexpr int kBytes = kCount * sizeof(Stored);
  const u32 bytes = valid * sizeof(Stored);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "n"(kBytes)
                 : "memory");
  }
}

template <int kLines, int kDepth, bool kDeep>
struct Panel {
  static constexpr int kRuns = kDeep ? kLines : kDepth;
  static constexpr int kLength = kDeep ? kDepth : kLines;

  alignas(16) Stored at[kRuns][kLength + (kDeep ? kDeepPadding : kWidePadding)];

  // Adjacent threads take adjacent groups of kCount elements, so single elements coalesce too.
  template <int kCount>
  __device__ __forceinline__ void copy(const Stored* from, i64 run_stride, i64 stride, int runs,
                                       int length) {
    constexpr int kAcross = kLength / kCount;
    constexpr int kDown = kBlockThreads / kAcross;
    constexpr int kRounds = kRuns / kDown;
    static_assert(kRounds * kDown == kRuns && kAcross * kDown == kBlockThreads);
    const int place = (u32)thread_index() % kAcross * kCount;
    const int run = (u32)thread_index() / kAcross;
    const int valid = min(length - place, kCount);
    const int left = valid > 0 ? runs - run : 0;
    from += run * run_stride + place * stride;
    if constexpr (kCount * sizeof(Stored) >= 4) {
      UNROLLED for (int i = 0; i < kRounds; ++i, from += kDown * run_stride) {
        copy_async<kCount>(&at[run + i * kDown][place], from, i * kDown < left ? valid : 0);
      }
    } else {
      // Too small for `cp.async`. All loads start before the first is stored.
      Stored held[kRounds];
      UNROLLED for (int i = 0; i < kRounds; ++i, from += kDown * run_stride) {
        held[i] = i * kDown < left ? *from : 0;
      }
      UNROLLED for (int i = 0; i < kRounds; ++i) at[run + i * kDown][place] = held[i];
    }
  }

  __device__ __forceinline__ void fetch(const Stored* from, const MatrixStrides& strides, int lines,
                                        int depth) {
    const i64 run_stride = kDeep ? strides.line : strides.depth;
    const int runs = kDeep ? lines : depth;
    const int length = kDeep ? depth : lines;
    if (strides.packed) {
      copy<kPack>(from, run_stride, 1, runs, length);
    } else {
      copy<1>(from, run_stride, kDeep ? strides.depth : strides.line, runs, length);
    }
  }

  template <bool kLinesFirst>
  __device__ __forceinline__ Fragment read(int line, int depth) const {
    const auto line_of = [=](int quarter) {
      return line + 8 * (kLinesFirst ? quarter % 2 : quarter / 2);
    };
    const auto depth_of = [=](int quarter) {
      return depth + kStep / 2 * (kLinesFirst ? quarter / 2 : quarter % 2);
    };
    const int lane = lane_index();
    Fragment fragment;
    auto& words = fragment.at;
#if STORED_BYTES == 2
    // Each lane names one run of one quarter.
    if constexpr (kDeep) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(shared_address(&at[line_of(lane / 8) + lane % 8][depth_of(lane / 8)]))
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(shared_address(&at[depth_of(lane / 8) + lane % 8][line_of(lane / 8)]))
                   : "memory");
    }
#else
    UNROLLED for (int quarter = 0; quarter < 4; ++quarter) {
      const int i = line_of(quarter) + lane / 4;
      const int k = depth_of(quarter) + lane % 4;
      const Stored value = kDeep ? at[i][k] : at[k][i];
#if STORED_BYTES == 4
      // The instruction itself would truncate, and so shrink every product.
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[quarter]) : "f"(value));
#else
      words[quarter] = value;
#endif
    }
#endif
    return fragment;
  }
};

template <int kRows, int kColumns, int kDepth, int kStages, int kSharedBytes>
INLINE void warp_matmul(const MatmulShape& shape, const Strip* strips, const Stored* a,
                        const Stored* b, Stored* out, Number* partials) {
  constexpr int kDown = kRows / 2 / 16;  // A warp's fragments.
  constexpr int kAcross = kColumns / 4 / 16;
  struct Stage {
    Panel<kRows, kDepth, A_DEEP> a;
    Panel<kColumns, kDepth, B_DEEP> b;
  };
  static_assert(kStages >= 2 && kStages * sizeof(Stage) == kSharedBytes);
  Stage* const stages = (Stage*)shared_memory;

  const Tile tile = banded_tile(shape, strips, block_index(), kRows, kColumns);
  if (tile.rows == 0) return;
  a += place_in_a(&shape, &tile);
  b += place_in_b(&shape, &tile);
  const int row = uniform(warp_index()) / 4 * 16 * kDown;
  const int column = uniform(warp_index()) % 4 * 16 * kAcross;
  // Most of a short segment's tile is padding, and those warps only help to load.
  const bool busy = row < tile.rows && column < tile.columns;

  Number sums[kDown][8 * kAcross] = {};
  const auto multiply = [&](const Stage& stage, int depth) {
    Fragment of_b[kAcross];
    UNROLLED for (int j = 0; j < kAcross; ++j) {
      of_b[j] = stage.b.template read<false>(column + 16 * j, depth);
    }
    UNROLLED for (int i = 0; i < kDown; ++i) {
      const Fragment of_a = stage.a.template read<true>(row + 16 * i, depth);
      UNROLLED for (int j = 0; j < 2 * kAcross; ++j) {
        multiply_add(sums[i] + 4 * j, of_a.at, of_b[j / 2].at + j % 2 * 2);
      }
    }
  };

  // Each turn fetches one panel, into the stage that the turn before multiplied. So the first
  // kStages - 1 turns only fetch, and the last ones only multiply.
  constexpr int kAhead = (kStages - 1) * kDepth;
  int filling = 0;
  ROLLED for (i64 left = tile.depth; left > -kAhead; left -= kDepth) {
    const int ready = filling + 1 == kStages ? 0 : filling + 1;
    const bool multiplies = busy && left <= tile.depth - kAhead;
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    block_barrier();
    // The tensor cores get work before any addresses are worked out.
    if (multiplies) multiply(stages[ready], 0);
    if (left > 0) {
      const int depth = (int)smaller(left, kDepth);
      stages[filling].a.fetch(a, shape.a, tile.rows, depth);
      stages[filling].b.fetch(b, shape.b, tile.columns, depth);
      a += kDepth * shape.a.depth;
      b += kDepth * shape.b.depth;
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    if (multiplies) {
      UNROLLED for (int depth = kStep; depth < kDepth; depth += kStep) {
        multiply(stages[ready], depth);
      }
    }
    filling = ready;
  }

  UNROLLED for (int i = 0; i < kDown; ++i) {
    const int first = row + 16 * i;
    write_sums(shape, out, partials, tile.out + first * shape.columns + column, tile.rows - first,
               tile.columns - column, sums[i]);
  }
}

#define WARP_MATMUL(name, resident, ...)                                                \
  RESIDENT_KERNEL(resident)                                                             \
  name(const __grid_constant__ MatmulShape shape, const Strip* strips, const Stored* a, \
       const Stored* b, Stored* out, Number* partials) {                                \
    warp_matmul<__VA_ARGS__>(shape, strips, a, b, out, partials);                       \
  }
