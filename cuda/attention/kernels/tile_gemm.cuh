// Attention's tiles in shared memory, and its two GEMMs on them, with `mma.sync` or `wgmma`.
//
// A warp owns 16 rows. It multiplies them by the transpose of a streamed tile to get scores, turns
// those into weights in its registers, and multiplies the weights by a streamed tile. Both
// instructions leave accumulators in the same layout, so only this file tells them apart.
//
// A Config has the kWarps in a block, the kColumns of a tile of scores, and kUsesWgmma.

constexpr int kWarpRows = 16;

template <int kWidth>
constexpr int kSteps = (kWidth + kStep - 1) / kStep;

// A lane's share of 16 rows by kWidth columns.
template <int kWidth>
using Accumulators = f32[kSteps<kWidth> * kStep / 2];

// Where accumulator i lies: in row lane / 4 + 8 * half_of(i), and column lane % 4 * 2 +
// column_of(i).
INLINE constexpr int half_of(int i) { return i / 2 % 2; }
INLINE constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

// Blocks of 64 columns, with the 128-byte swizzle that `wgmma` reads, which also keeps `ldmatrix`
// free of bank conflicts.
template <int kRows, int kWidth>
struct alignas(1024) SwizzledTile {
  static constexpr int kBlockBytes = kRows * 128;
  static constexpr int kPacks = 2 * kSteps<kWidth>;
  static constexpr int kAcross = kPacks > 4 ? 8 : 4;  // The threads that copy one row.

  u8 bytes[(kPacks + 7) / 8 * kBlockBytes];

  METHOD Stored* pack_at(u32 row, u32 pack) {
    return (Stored*)(bytes + pack / 8 * kBlockBytes + row * 128 + (pack ^ row) % 8 * 16);
  }

  // The pack that `for_each_pack` visits. The swizzle repeats every 8 rows, so most of its address
  // is a constant.
  METHOD Stored* visited(u32 thread, int top, int down, int across) {
    const u32 row = thread / kAcross + down % 8;
    return pack_at(row, thread % kAcross) +
           ((top + down / 8 * 8) * 128 + across / 8 * kBlockBytes) / 2;
  }

  // Visits this thread's packs among kCount rows, as one of kThreads.
  template <int kCount, int kThreads, class Visit>
  static METHOD void for_each_pack(u32 thread, Visit visit) {
    constexpr int kDown = kThreads / kAcross;
    UNROLLED for (int down = 0; down < kCount; down += kDown) {
      UNROLLED for (int across = 0; across < kPacks; across += kAcross) {
        const int row = down + thread / kAcross;
        const int pack = across + thread % kAcross;
        if ((down + kDown <= kCount || row < kCount) &&
            (across + kAcross <= kPacks || pack < kPacks)) {
          visit(row, pack, down, across);
        }
      }
    }
  }

  // Starts to fill kCount rows from `top` on. Only `rows` are read, and the rest become zeros, so
  // that no NaN gets in from the next segment. TMA knows only where the whole batch ends.
  template <int kCount, int kThreads>
  METHOD void load(u32 thread, int top, const Stored* from, i64 stride, int rows) {
    from += thread / kAcross * stride + thread % kAcross * kPack;
    const auto copy = [&](bool is_whole) {
      for_each_pack<kCount, kThreads>(thread, [&](int row, int pack, int down, int across) {
        const bool exists =
            (is_whole || row < rows) && (kWidth % kStep == 0 || pack * kPack < kWidth);
        cp_async<kPack>(visited(thread, top, down, across), from + down * stride + across * kPack,
                        exists ? kPack : 0);
      });
    };
    if (kCount > kWarpRows && rows >= kCount) {
      copy(true);
    } else {
      copy(false);
    }
  }

  // A warp's results pass through its own rows of the tile, so that its stores are whole vectors.
  // A row whose factor is 0 gets zeros, even from NaN.
  template <int kStored>
  METHOD void store(int top, const Accumulators<kStored>& sums, const f32 (&factors)[2], Stored* to,
                    i64 stride, int rows) {
    const u32 lane = lane_index();
    UNROLLED for (int i = 0; i < kStored / 2; i += 2) {
      const f32 factor = factors[half_of(i)];
      const u32 word = pack_halves(sums[i] * factor, sums[i + 1] * factor);
      ((u32*)pack_at(lane / 4, i / 4))[(top + 8 * half_of(i)) * 32 + lane % 4] =
          factor == 0 ? 0 : word;
    }
    warp_barrier();
    using Part = SwizzledTile<kRows, kStored>;
    to += lane / Part::kAcross * stride + lane % Part::kAcross * kPack;
    Part::template for_each_pack<kWarpRows, kWarp>(
        lane, [&](int row, int pack, int down, int across) {
          if (row < rows && pack * kPack < kStored) {
            *(uint4*)(to + down * stride + across * kPack) =
                *(const uint4*)((Part*)this)->visited(lane, top, down, across);
          }
        });
    warp_barrier();
  }
};

template <class Config>
struct TileGemm {
  static constexpr int kColumns = Config::kColumns;
  static constexpr int kRows = Config::kWarps * kWarpRows;

  // Scores rounded to the stored type, as the left operand of the next GEMM.
  struct Weights {
    Fragment at[kColumns / kStep];

    METHOD Weights(const Accumulators<kColumns>& scores) {
      UNROLLED for (int i = 0; i < kColumns / 4; ++i) {
        at[i / 4].at[i % 4] = pack_halves(scores[2 * i], scores[2 * i + 1]);
      }
    }
  };

  // Starts scores = own transpose(streamed), for the warp whose rows start at `top`.
  template <int kWidth, int kOwnWidth>
  INLINE void start_scores(Accumulators<kColumns>& scores, SwizzledTile<kRows, kOwnWidth>& own,
                           int top, SwizzledTile<kColumns, kWidth>& streamed) {
    if constexpr (Config::kUsesWgmma) {
      wgmma_fence();
      UNROLLED for (int step = 0; step < kSteps<kWidth>; ++step) {
        const u64 b =
            wgmma_descriptor<true>(shared_address(&streamed), streamed.kBlockBytes, step * kStep);
        const u32 rows = shared_address(&own) + top / 64 * 64 * 128;
        wgmma<false, false>(scores, wgmma_descriptor<true>(rows, own.kBlockBytes, step * kStep), b,
                            step > 0);
      }
      wgmma_commit();
    } else {
      const u32 lane = lane_index();
      UNROLLED for (f32& score : scores) score = 0;
      UNROLLED for (int step = 0; step < kSteps<kWidth>; ++step) {
        Fragment a;
        ldmatrix<false>(a, own.pack_at(lane % 16, 2 * step + lane / 16) + top * 64);
        UNROLLED for (int column = 0; column < kColumns; column += 16) {
          Fragment b;
          ldmatrix<false>(
              b, streamed.pack_at(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2) + column * 64);
          mma(scores + column / 2, a.at, b.at);
          mma(scores + column / 2 + 4, a.at, b.at + 2);
        }
      }
    }
  }

  // Starts sums += weights streamed.
  template <int kWidth>
  INLINE void start_adding(Accumulators<kWidth>& sums, const Weights& weights,
                           SwizzledTile<kColumns, kWidth>& streamed) {
    if constexpr (Config::kUsesWgmma) {
      fence_registers(sums);
      wgmma_fence();
      UNROLLED for (int step = 0; step < kColumns / kStep; ++step) {
        wgmma<true>(
            sums, weights.at[step],
            wgmma_descriptor<false>(shared_address(&streamed), streamed.kBlockBytes, step * kStep),
            1);
      }
      wgmma_commit();
    } else {
      const u32 lane = lane_index();
      UNROLLED for (int step = 0; step < kColumns / kStep; ++step) {
        UNROLLED for (int i = 0; i < kSteps<kWidth>; ++i) {
          Fragment b;
          ldmatrix<true>(b, streamed.pack_at(lane % 16, 2 * i + lane / 16) + step * kStep * 64);
          mma(sums + 8 * i, weights.at[step].at, b.at);
          mma(sums + 8 * i + 4, weights.at[step].at, b.at + 2);
        }
      }
    }
  }

  // Waits for the GEMMs that write `sums`, after which kPending more were started.
  template <int kPending, class... Sums>
  INLINE void finish(Sums&... sums) {
    if constexpr (Config::kUsesWgmma) {
      wgmma_wait<kPending>();
      (fence_registers(sums), ...);
    }
  }

  // Waits until the copies of all the block's threads have arrived.
  INLINE void await_copies() {
    cp_async_commit();
    cp_async_wait<0>();
    if constexpr (Config::kUsesWgmma) fence_async_shared();
    block_barrier();
  }
};
