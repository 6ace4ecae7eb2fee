// A multistage GEMM on `mma.sync`, from sm_80 on, for half types, TF32 and float64 with any
// strides.
//
// A block computes one tile. Its warps form a grid of 2 by 4, and each keeps its patch's
// accumulators in registers. Panels of both operands pass through a ring of stages in shared
// memory: `cp.async` fills the later stages while the first is multiplied, which takes one barrier
// a panel.
//
// A panel keeps its operand's direction, as runs of elements that lie closest in memory, and the
// reads of fragments transpose it where they must. Whatever lies beyond the tile's lines or depth
// is filled with zeros and never read from memory, so no NaN from outside can get in.
//
// The emitter provides kKMajorPadding and kMnMajorPadding, the elements after each run that spread
// a fragment over all banks.

template <int kLines, int kDepth, bool kKMajor>
struct Panel {
  static constexpr int kRuns = kKMajor ? kLines : kDepth;
  static constexpr int kLength = kKMajor ? kDepth : kLines;
  // `ldmatrix` can transpose only half types.
  static constexpr bool kUsesLdmatrix = sizeof(Stored) == 2 || (sizeof(Stored) == 4 && kKMajor);

  alignas(16) Stored at[kRuns][kLength + (kKMajor ? kKMajorPadding : kMnMajorPadding)];

  // Adjacent threads take adjacent groups of kCount elements, so single elements coalesce too.
  // A whole panel needs no guards.
  template <int kCount, bool kWhole>
  METHOD void copy(const Stored* from, i64 run_stride, i64 stride, int runs, int length) {
    constexpr int kAcross = kLength / kCount;
    constexpr int kDown = kBlockThreads / kAcross;
    constexpr int kRounds = kRuns / kDown;
    static_assert(kRounds * kDown == kRuns && kAcross * kDown == kBlockThreads);
    const u32 thread = thread_index();
    const int along = thread % kAcross * kCount;
    const int run = thread / kAcross;
    const int valid = kWhole ? kCount : min(length - along, kCount);
    const int left = valid > 0 ? runs - run : 0;
    from += run * run_stride + along * stride;
    if constexpr (kCount * sizeof(Stored) >= 4) {
      UNROLLED for (int i = 0; i < kRounds; ++i, from += kDown * run_stride) {
        cp_async<kCount>(&at[run + i * kDown][along], from, kWhole || i * kDown < left ? valid : 0);
      }
    } else {
      // Too small for `cp.async`, so a batch of loads starts before the first is stored.
      constexpr int kBatch = kRounds < 16 ? kRounds : 16;
      ROLLED for (int first = 0; first < kRuns; first += kBatch * kDown) {
        Stored held[kBatch];
        UNROLLED for (int i = 0; i < kBatch; ++i, from += kDown * run_stride) {
          held[i] = i * kDown < left - first ? *from : 0;
        }
        UNROLLED for (int i = 0; i < kBatch; ++i) at[first + run + i * kDown][along] = held[i];
      }
    }
  }

  METHOD void fetch(const Stored* from, const MatrixStrides& strides, int lines, int depth) {
    const i64 run_stride = kKMajor ? strides.line : strides.depth;
    const int runs = kKMajor ? lines : depth;
    const int length = kKMajor ? depth : lines;
    if (!strides.packed) {
      copy<1, false>(from, run_stride, kKMajor ? strides.depth : strides.line, runs, length);
    } else if (lines == kLines && depth == kDepth) {
      copy<kPack, true>(from, run_stride, 1, runs, length);
    } else {
      copy<kPack, false>(from, run_stride, 1, runs, length);
    }
  }

  template <bool kLinesFirst>
  METHOD Fragment read(int first_line, int first_depth) const {
    const auto line_of = [=](int quarter) {
      return first_line + 8 * (kLinesFirst ? quarter % 2 : quarter / 2);
    };
    const auto depth_of = [=](int quarter) {
      return first_depth + kStep / 2 * (kLinesFirst ? quarter / 2 : quarter % 2);
    };
    const int lane = lane_index();
    Fragment fragment;
    if constexpr (kUsesLdmatrix) {
      const int line = line_of(lane / 8);
      const int depth = depth_of(lane / 8);
      ldmatrix<!kKMajor>(fragment,
                         kKMajor ? &at[line + lane % 8][depth] : &at[depth + lane % 8][line]);
    } else {
      UNROLLED for (int quarter = 0; quarter < 4; ++quarter) {
        const int line = line_of(quarter) + lane / 4;
        const int depth = depth_of(quarter) + lane % 4;
        fragment.at[quarter] = *(const Word*)(kKMajor ? &at[line][depth] : &at[depth][line]);
      }
    }
    if constexpr (sizeof(Stored) == 4) {
      UNROLLED for (Word& word : fragment.at) word = round_tf32(word);
    }
    return fragment;
  }
};

template <int kRows, int kColumns, int kDepth, int kStages, int kSharedBytes>
INLINE void warp_matmul(const MatmulShape& shape, const Chunk* chunks, const Stored* a,
                        const Stored* b, Stored* out, Number* partials, const Epilogue& epilogue) {
  constexpr int kDown = kRows / 2 / 16;  // A warp's fragments.
  constexpr int kAcross = kColumns / 4 / 16;
  struct Stage {
    Panel<kRows, kDepth, A_K_MAJOR> a;
    Panel<kColumns, kDepth, B_K_MAJOR> b;
  };
  static_assert(kStages >= 2 && kStages * sizeof(Stage) == kSharedBytes);
  Stage* const stages = (Stage*)shared_memory;

  const GemmTile tile = swizzled_tile(shape, chunks, block_index(), kRows, kColumns);
  if (tile.rows == 0) return;
  a += offset_in_a(&shape, &tile);
  b += offset_in_b(&shape, &tile);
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
        mma(sums[i] + 4 * j, of_a.at, of_b[j / 2].at + j % 2 * 2);
      }
    }
  };

  // Each turn fetches one panel, into the stage that the turn before multiplied. So the first
  // kStages - 1 turns only fetch, and the last ones only multiply.
  const int panels = (int)divide_up(tile.depth, kDepth);
  const int last_depth = (int)(tile.depth - (panels - 1) * (i64)kDepth);
  int filling = 0;
  ROLLED for (int turn = 0; turn < panels + kStages - 1; ++turn) {
    const int ready = filling + 1 == kStages ? 0 : filling + 1;
    const bool multiplies = busy && turn >= kStages - 1;
    cp_async_wait<kStages - 2>();
    block_barrier();
    // The tensor cores get work before any addresses are worked out.
    if (multiplies) multiply(stages[ready], 0);
    if (turn < panels) {
      const int depth = turn == panels - 1 ? last_depth : kDepth;
      stages[filling].a.fetch(a, shape.a, tile.rows, depth);
      stages[filling].b.fetch(b, shape.b, tile.columns, depth);
      a += kDepth * shape.a.depth;
      b += kDepth * shape.b.depth;
    }
    cp_async_commit();
    if (multiplies) {
      UNROLLED for (int depth = kStep; depth < kDepth; depth += kStep) {
        multiply(stages[ready], depth);
      }
    }
    filling = ready;
  }

#if IS_STAGED
  if (REDUCES || !shape.is_split_k) {
    static_assert(kBlockThreads / kWarp * kStagedBytes <= kSharedBytes);
    block_barrier();  // The stages are free once every warp has finished with them.
    Number* const stage = (Number*)(shared_memory + warp_index() * kStagedBytes);
    UNROLLED for (int i = 0; i < kDown; ++i) {
      const WarpOutput output = {epilogue, shape, tile, row + 16 * i, column, 16 * kAcross};
      output.run<kRows>(sums[i], stage, partials, job_of(shape, block_index()));
    }
    return;
  }
#endif
  UNROLLED for (int i = 0; i < kDown; ++i) {
    const int first = row + 16 * i;
    store_accumulators(shape, out, partials, tile.out + first * shape.columns + column,
                       tile.rows - first, tile.columns - column, sums[i]);
  }
}

#define WARP_MATMUL(name, resident, ...)                                                \
  RESIDENT_KERNEL(resident)                                                             \
  name(const __grid_constant__ MatmulShape shape, const Chunk* chunks, const Stored* a, \
       const Stored* b, Stored* out, Number* partials EPILOGUE_PARAMETERS) {            \
    warp_matmul<__VA_ARGS__>(shape, chunks, a, b, out, partials, EPILOGUE);             \
  }
