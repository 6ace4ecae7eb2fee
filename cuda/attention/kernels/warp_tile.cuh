// What the three passes of flash_attention.cuh share: a warp's rows, their window and their scores.

INLINE f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// These two reduce over the four lanes that share a row.
INLINE f32 quad_maximum(f32 x) {
  x = fmaxf(x, shuffle_number(x, 1));
  return fmaxf(x, shuffle_number(x, 2));
}

INLINE f32 quad_sum(f32 x) {
  x += shuffle_number(x, 1);
  return x + shuffle_number(x, 2);
}

// What a warp knows of its 16 rows of a tile.
template <class Config, bool kKeys>
struct WarpTile {
  using Gemm = TileGemm<Config>;
  static constexpr int kColumns = Config::kColumns;
  static constexpr int kThreads = Config::kWarps * kWarp;
  static constexpr bool kOwnsKeys = kKeys;

  const AttentionShape& shape;
  const Tensors& tensors;
  const TileTask task;
  const int head;
  const Window window = window_of(&shape, &task, Gemm::kRows, kOwnsKeys);
  const int top = Config::kWarps > 1 ? uniform(warp_index()) * kWarpRows : 0;  // In the tile.
  const f32 scale = number_of_bits(shape.scale);

  METHOD int first() const { return task.first + top; }
  METHOD int rows() const { return task.own_length - first(); }
  METHOD int group_heads() const { return (u32)shape.heads / (u32)shape.groups; }
  METHOD bool exists(int half) const { return lane_index() / 4 + 8 * half < rows(); }

  // Of one of the lane's two rows. One beyond the segment's end repeats the last.
  METHOD int position(int half) const {
    return min(first() + lane_index() / 4 + 8 * half, task.own_length - 1);
  }

  // Into the first kWidth columns of the tile.
  template <int kWidth, class Tile>
  METHOD void load_own(Tile& tile, const Stored* tensor, const HeadStrides& strides) const {
    const Stored* const from =
        vector_at(tensor, strides, task.segment, task.own_start + first(), head);
    ((SwizzledTile<Gemm::kRows, kWidth>&)tile)
        .template load<kWarpRows, kWarp>(lane_index(), top, from, strides.row, rows());
  }

  template <class Tile>
  METHOD void stream(Tile& tile, const Stored* from, i64 stride, int column) const {
    tile.template load<kColumns, kThreads>(thread_index(), 0, from + column * stride, stride,
                                           window.end - column);
  }

  METHOD const Stored* streamed(const Stored* tensor, const HeadStrides& strides,
                                int its_head) const {
    return vector_at(tensor, strides, task.segment, task.streamed_start, its_head);
  }

  template <int kWidth, class Tile>
  METHOD void store(Tile& tile, const Accumulators<kWidth>& sums, const f32 (&factors)[2],
                    Stored* tensor) const {
    const i64 heads = kOwnsKeys ? shape.groups : shape.heads;
    tile.template store<kWidth>(top, sums, factors,
                                tensor + ((task.own_start + first()) * heads + head) * kWidth,
                                heads * kWidth, rows());
  }

  // The score Program on accumulator i of the tile of scores that starts at `column`.
  METHOD Scored pair(HeadValues& of_head, f32 product, int column, int i) const {
    const int own = position(half_of(i));
    const int other = column + lane_index() % 4 * 2 + column_of(i);
    return scored(&tensors.operands, &of_head, product * scale, kOwnsKeys ? other : own,
                  kOwnsKeys ? own : other, sees(window, own, other));
  }

  // Replaces what lies outside the window. Most tiles of a long segment have nothing there.
  METHOD void mask(Accumulators<kColumns>& values, int column, f32 hidden) const {
    const int last = min(first() + window.high, window.end - 1);
    if (column >= first() + kWarpRows - 1 + window.low && column + kColumns - 1 <= last) return;
    column += lane_index() % 4 * 2;
    // A bit for each of the lane's columns before `end`. Testing bits is cheaper than comparing.
    static_assert(kColumns <= 128);
    const auto before = [](int end) {
      const int count = max(end, 0) / 8 * 2 + min(max(end, 0) % 8, 2);
      return ~__funnelshift_lc(0, ~0U, count);
    };
    UNROLLED for (int half = 0; half < 2; ++half) {
      const u32 seen = before(min(position(half) + window.high + 1, window.end) - column) &
                       ~before(position(half) + window.low - column);
      UNROLLED for (int i = 0; i < kColumns / 4; ++i) {
        if ((seen & 1U << i) == 0) values[i / 2 * 4 + 2 * half + i % 2] = hidden;
      }
    }
  }
};

template <class Config>
struct KeysAndValues {
  SwizzledTile<Config::kColumns, KEY_WIDTH> keys;
  SwizzledTile<Config::kColumns, VALUE_WIDTH> values;
};

// What the two passes that own queries share.
template <class Config>
struct QueryTile : WarpTile<Config, false> {
  mutable HeadValues of_head = head_values(&this->tensors.operands, this->task.segment, this->head);
  const int group = this->head / this->group_heads();
  const Stored* const keys = this->streamed(this->tensors.k, this->shape.k, group);
  const Stored* const values = this->streamed(this->tensors.v, this->shape.v, group);

  METHOD void load_stage(KeysAndValues<Config>& stage, int column, int) const {
    this->stream(stage.keys, keys, this->shape.k.row, column);
    this->stream(stage.values, values, this->shape.v.row, column);
  }

  // In the logsumexp.
  METHOD i64 index(int half) const {
    return (this->task.own_start + this->position(half)) * this->shape.heads + this->head;
  }
};
