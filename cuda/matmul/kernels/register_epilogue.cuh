// Runs an epilogue on a warp's 16 rows of accumulators where they are, two columns at a time.
//
// That suits one whose inputs are the same for every row, such as a bias: they fit in a few
// registers, and nothing waits for shared memory as it does in staged_epilogue.cuh.

// The inputs for a tile's columns, of which each lane holds two in every 64. They are loaded before
// the products start, so that the epilogue never waits for memory.
template <int kColumns>
struct ColumnInputs {
  static constexpr int kGroups = kColumns / (2 * kWarp);

  Inputs own[kGroups] = {};

  // Only `columns` from `first` on are inside the result.
  METHOD ColumnInputs(const Epilogue& epilogue, i64 outer, i64 inner, i64 first, int columns) {
    UNROLLED for (int i = 0; i < kGroups; ++i) {
      const int column = 2 * (i * kWarp + lane_index());
      load_inputs(&epilogue, {outer, inner, 0, first + column, 0, column < columns ? 2 : 0},
                  &own[i]);
    }
  }

  // Of the two columns that sums[i] and the three after it are in, where i is a multiple of 4.
  METHOD Inputs of_sums(int i) const {
    u32 words[sizeof(Inputs) / sizeof(u32)];
    memcpy(words, &own[i / kWarp], sizeof words);
    UNROLLED for (u32& word : words) word = warp_shuffle(u32, word, i % kWarp + lane_index() % 4);
    Inputs inputs;
    memcpy(&inputs, words, sizeof words);
    return inputs;
  }

  // Leaves the Program's result in `sums`.
  METHOD void run(const Epilogue& epilogue, f32 (&sums)[kColumns / 2]) const {
    constexpr PackIndex kAnyPair = {0, 0, 0, 0, 0, 2};  // Only its count is read.
    UNROLLED for (int i = 0; i < kColumns / 2; i += 4) {
      const Inputs inputs = of_sums(i);
      run_epilogue(&epilogue, kAnyPair, &inputs, sums + i);
      run_epilogue(&epilogue, kAnyPair, &inputs, sums + i + 2);
    }
  }
};
