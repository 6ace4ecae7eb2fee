// How the map kernel moves a thread's pack of each operand.
//
// The emitter provides OPERANDS and COLUMNS, and writes map_pack with these macros.

// Where a thread's elements are.
typedef struct {
  i64 offsets[OPERANDS];  // Of the first.
  i64 strides[OPERANDS];
  int count;
  u32 vectors;  // A bit for each operand in which they are one aligned vector.
} ThreadElements;

// Columns beyond the count repeat the last element, so that they raise no fault of their own.
#define LOAD(Pack, name, i)                                                                \
  if (elements->vectors >> i & 1) {                                                        \
    name = *(GLOBAL const Pack*)(operands->name + elements->offsets[i]);                   \
  } else {                                                                                 \
    EACH_COLUMN {                                                                          \
      const int column = c < elements->count ? c : elements->count - 1;                    \
      name.at[c] = (operands->name + elements->offsets[i])[column * elements->strides[i]]; \
    }                                                                                      \
  }

#define STORE(Pack, name, i)                                                            \
  if (elements->vectors >> i & 1) {                                                     \
    *(GLOBAL Pack*)(operands->name + elements->offsets[i]) = name;                      \
  } else {                                                                              \
    EACH_COLUMN {                                                                       \
      if (c < elements->count)                                                          \
        (operands->name + elements->offsets[i])[c * elements->strides[i]] = name.at[c]; \
    }                                                                                   \
  }
