// The scatter-add family. Integer atomics give the same sum in any order, so floats are added in
// fixed point, on a scale that each sum chooses for itself:
//
// 1. find_exponents takes the largest exponent among each id's values, and keeps it in `out`.
// 2. add_values cuts each value to the 62 bits from that exponent down, and adds them as two limbs
//    of 31 bits. A limb's sum has 64 bits, so 2^32 values cannot overflow it.
// 3. round_sums rounds each sum once.
//
// Integers take only the second step, with one limb. So that threads do not queue up at a frequent
// id, a block has a cache in shared memory. Each entry goes to the first id that asks for it.
//
// The emitter provides ID, IS_FLOAT and CACHE_ENTRIES, a power of two.

#if IS_FLOAT
typedef u32 Element;  // The bits of an f32.
enum { kLimbs = 2 };
#else
typedef i64 Element;
enum { kLimbs = 1 };
#endif

enum { kLimbBits = 31, kLimbMask = 0x7fffffff, kNotFinite = 255 };

typedef struct {
  i64 id[kScatterAddRounds];  // Negative for no row.
  Element value[kScatterAddRounds];
} Rows;

INLINE Rows load_rows(const ScatterAddShape* shape, GLOBAL const ID* ids,
                      GLOBAL const Element* values, GLOBAL Fault* fault, i64 first) {
  Rows rows;
  UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
    const i64 row = smaller(first + i * kBlockThreads, shape->rows - 1);
    rows.id[i] = ids[row];
    rows.value[i] = values[row];
  }
  UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
    if (shape->checks && (u64)rows.id[i] >= (u64)shape->count) {
      rows.id[i] = check_index(fault, shape->indexer, shape->wraps != 0, rows.id[i], shape->count);
    }
    if (first + i * kBlockThreads >= shape->rows) rows.id[i] = -1;
  }
  return rows;
}

#define FOR_OWN_ROWS(first)                                                              \
  for (i64 first = block_index() * (kBlockThreads * kScatterAddRounds) + thread_index(); \
       first < shape.rows; first += shape.blocks * (kBlockThreads * kScatterAddRounds))
#define FOR_OWN_ENTRIES(entry) \
  for (int entry = thread_index(); entry < CACHE_ENTRIES; entry += kBlockThreads)

// The id's entry in the cache, or -1 if another id has it. A tag is an id plus 1, or 0 while free.
INLINE int entry_of(LOCAL u32* tags, i64 id) {
  if (id >= 0xffffffffL) return -1;
  const u32 key = (u32)id;
  const int entry = (int)((key ^ key >> 10 ^ key >> 20) & (CACHE_ENTRIES - 1));
  u32 tag = ((volatile LOCAL u32*)tags)[entry];
  if (tag == 0) tag = atomic_cmpxchg(tags + entry, 0u, key + 1);
  return tag == 0 || tag == key + 1 ? entry : -1;
}

typedef struct {
  i64 limb[kLimbs];  // The high one first.
} Limbs;

#if IS_FLOAT

// Subnormal numbers have the scale of the exponent 1. That leaves 0 for an id with no rows.
INLINE u32 exponent_of(u32 bits) { return max(bits >> 23 & 255u, 1u); }

// Beside an infinity or NaN the finite values do not matter, and the limbs count the infinities of
// each sign. NaN counts as both.
INLINE Limbs limbs_of(u32 bits, u32 top) {
  const u32 exponent = exponent_of(bits);
  const u32 fraction = bits & 0x7fffffu;
  const bool is_negative = bits >> 31 != 0;
  Limbs limbs;
  if (top == kNotFinite) {
    limbs.limb[0] = exponent == kNotFinite && (fraction != 0 || !is_negative) ? 1 : 0;
    limbs.limb[1] = exponent == kNotFinite && (fraction != 0 || is_negative) ? 1 : 0;
    return limbs;
  }
  const u64 significand = (bits & 0x7f800000u) != 0 ? fraction | 0x800000u : fraction;
  const u64 size = significand << (2 * kLimbBits - 24) >> min(top - exponent, 63u);
  const i32 high = (i32)(size >> kLimbBits);
  const i32 low = (i32)(size & kLimbMask);
  limbs.limb[0] = is_negative ? -high : high;
  limbs.limb[1] = is_negative ? -low : low;
  return limbs;
}

INLINE f32 rounded_sum(i64 high, i64 low, u32 top) {
  if (top == kNotFinite)
    return f32_of_bits(low == 0 ? 0x7f800000u : high == 0 ? 0xff800000u : 0x7fc00000u);
  const bool is_negative = high + (low >> kLimbBits) < 0;
  if (is_negative) {
    high = -high;
    low = -low;
  }
  const u64 upper = (u64)(high + (low >> kLimbBits));
  const u64 lower = (u64)low & kLimbMask;
  // Where both do not fit in a word, the lower limb can only break a tie.
  const bool fits = upper >> (64 - kLimbBits) == 0;
  const u64 size = fits ? upper << kLimbBits | lower : upper | (lower != 0 ? 1 : 0);
  const int scale = (int)top - 126 - (fits ? 2 * kLimbBits : kLimbBits);
  const f32 sum = ldexp((f32)size, scale);
  return is_negative ? -sum : sum;
}

INLINE void raise_exponent(const ScatterAddShape* shape, GLOBAL u32* tops, GLOBAL i64* sums, i64 id,
                           u32 exponent) {
  atomic_max(tops + id, exponent);
  if (shape->clears) sums[id] = sums[shape->count + id] = 0;
}

#endif

#define SCATTER_ADD_PARAMETERS                                                       \
  const ScatterAddShape shape, BUFFER(const ID, ids), BUFFER(const Element, values), \
      BUFFER(u32, tops), BUFFER(i64, sums), BUFFER(Fault, fault)

#define OPEN_SCATTER_ADD          \
  SHARED u32 tags[CACHE_ENTRIES]; \
  OPEN(const ID, ids);            \
  OPEN(const Element, values);    \
  OPEN(u32, tops);                \
  OPEN(i64, sums);                \
  OPEN(Fault, fault)

KERNEL add_values(SCATTER_ADD_PARAMETERS) {
  // In halves, since atomics on shared memory have 32 bits.
  SHARED u32 cached[kLimbs][2][CACHE_ENTRIES];
  OPEN_SCATTER_ADD;
  FOR_OWN_ENTRIES(entry) {
    tags[entry] = 0;
    UNROLLED for (int k = 0; k < kLimbs; ++k) cached[k][0][entry] = cached[k][1][entry] = 0;
  }
  block_barrier();
  FOR_OWN_ROWS(first) {
    const Rows rows = load_rows(&shape, ids, values, fault, first);
#if IS_FLOAT
    u32 top[kScatterAddRounds];
    UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
      top[i] = rows.id[i] < 0 ? 0 : tops[rows.id[i]];
    }
#endif
    UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
      if (rows.id[i] < 0) continue;
#if IS_FLOAT
      const Limbs limbs = limbs_of(rows.value[i], top[i]);
#else
      const Limbs limbs = {{rows.value[i]}};
#endif
      const int entry = entry_of(tags, rows.id[i]);
      UNROLLED for (int k = 0; k < kLimbs; ++k) {
        const u64 amount = (u64)limbs.limb[k];
        if (amount == 0) continue;
        if (entry < 0) {
          add_to_word(sums + k * shape.count + rows.id[i], amount);
          continue;
        }
        const u32 low = atomic_add(&cached[k][0][entry], (u32)amount) + (u32)amount;
        const u32 high = (u32)(amount >> 32) + (low < (u32)amount ? 1 : 0);
        if (high != 0) atomic_add(&cached[k][1][entry], high);
      }
    }
  }
  block_barrier();
  FOR_OWN_ENTRIES(entry) {
    UNROLLED for (int k = 0; k < kLimbs; ++k) {
      const u64 amount = (u64)cached[k][1][entry] << 32 | cached[k][0][entry];
      if (amount != 0) add_to_word(sums + k * shape.count + (tags[entry] - 1), amount);
    }
  }
  rejoin_block();
}

#if IS_FLOAT

KERNEL find_exponents(SCATTER_ADD_PARAMETERS) {
  SHARED u32 cached[CACHE_ENTRIES];
  OPEN_SCATTER_ADD;
  FOR_OWN_ENTRIES(entry) tags[entry] = cached[entry] = 0;
  block_barrier();
  FOR_OWN_ROWS(first) {
    const Rows rows = load_rows(&shape, ids, values, fault, first);
    // Few values raise an exponent, and a load is cheaper than an atomic. It may be out of date.
    int entry[kScatterAddRounds];
    u32 known[kScatterAddRounds];
    UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
      entry[i] = rows.id[i] < 0 ? -1 : entry_of(tags, rows.id[i]);
    }
    UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
      known[i] = rows.id[i] >= 0 && entry[i] < 0 ? tops[rows.id[i]] : 0;
    }
    UNROLLED for (int i = 0; i < kScatterAddRounds; ++i) {
      const u32 exponent = exponent_of(rows.value[i]);
      if (entry[i] >= 0) {
        if (exponent > cached[entry[i]]) atomic_max(cached + entry[i], exponent);
      } else if (rows.id[i] >= 0 && exponent > known[i]) {
        raise_exponent(&shape, tops, sums, rows.id[i], exponent);
      }
    }
  }
  block_barrier();
  FOR_OWN_ENTRIES(entry) {
    if (tags[entry] != 0) raise_exponent(&shape, tops, sums, tags[entry] - 1, cached[entry]);
  }
  rejoin_block();
}

KERNEL round_sums(const ScatterAddShape shape, BUFFER(u32, tops), BUFFER(const i64, sums)) {
  OPEN(u32, tops);
  OPEN(const i64, sums);
  const i64 id = block_index() * kBlockThreads + thread_index();
  const u32 top = id < shape.count ? tops[id] : 0;
  if (top != 0) tops[id] = bits_of_f32(rounded_sum(sums[id], sums[shape.count + id], top));
}

#endif
