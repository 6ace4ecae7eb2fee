// The search family: a thread for each value. All take the same number of rounds, and the first
// rounds read the same few keys, which stay in cache.
//
// The emitter provides Number.

// NaN is the largest.
INLINE bool comes_before(Number key, Number value, bool passes_equals) {
  return passes_equals ? key <= value || value != value : !(key >= value) && key == key;
}

KERNEL search_values(const i64 length, const i64 count, const i64 passes_equals,
                     BUFFER(const Number, sorted), BUFFER(const Number, values),
                     BUFFER(i64, places)) {
  OPEN(const Number, sorted);
  OPEN(const Number, values);
  OPEN(i64, places);
  const i64 index = block_index() * kBlockThreads + thread_index();
  if (index >= count) return;
  const Number value = values[index];
  i64 place = 0;  // It is at most `left` further on.
  for (i64 left = length; left > 0; left >>= 1) {
    const i64 step = (left + 1) >> 1;
    if (comes_before(sorted[place + step - 1], value, passes_equals != 0)) place += step;
  }
  places[index] = place;
}
