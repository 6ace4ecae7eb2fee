// How the map kernel moves a thread's pack of each operand.
//
// The emitter provides OPERANDS and COLUMNS, and writes map_pack with these macros.

// Where a thread's elements are.
typedef struct {
  i64 places[OPERANDS];  // Of the first.
  i64 strides[OPERANDS];
  int count;
  u32 vectors;  // A bit for each operand in which they are one aligned vector.
} Share;

// Columns beyond the count repeat the last element, so that they raise no fault of their own.
#define LOAD(Pack, name, i)                                                         \
  if (share->vectors >> i & 1) {                                                    \
    name = *(GLOBAL const Pack*)(operands->name + share->places[i]);                \
  } else {                                                                          \
    EACH_COLUMN {                                                                   \
      const int column = c < share->count ? c : share->count - 1;                   \
      name.at[c] = (operands->name + share->places[i])[column * share->strides[i]]; \
    }                                                                               \
  }

#define STORE(Pack, name, i)                                                     \
  if (share->vectors >> i & 1) {                                                 \
    *(GLOBAL Pack*)(operands->name + share->places[i]) = name;                   \
  } else {                                                                       \
    EACH_COLUMN {                                                                \
      if (c < share->count)                                                      \
        (operands->name + share->places[i])[c * share->strides[i]] = name.at[c]; \
    }                                                                            \
  }
