// How an epilogue (see epilogue.h) moves a pack of COLUMNS neighbours in one row of the result.
//
// The emitter provides EPILOGUE_INPUTS and LAYOUT_FITS, and writes its functions with these macros.

typedef struct {
  i64 outer;  // These four are as in a GemmTile.
  i64 inner;
  i64 row;
  i64 column;
  i64 out;
  int count;  // The columns that are inside the result. With none, nothing is read or written.
} PackIndex;

typedef struct {
  EpilogueStrides of[EPILOGUE_INPUTS];
} EpilogueLayout;

// With many inputs it may exceed the device's room for parameters, and then comes in a buffer.
#if LAYOUT_FITS
#define EPILOGUE_PARAMETERS , const EpilogueLayout layout, OPERAND_PARAMETERS
#define EPILOGUE {{OPERAND_NAMES}, layout}
#else
#define EPILOGUE_PARAMETERS , BUFFER(const EpilogueLayout, layout), OPERAND_PARAMETERS
#define EPILOGUE {{OPERAND_NAMES}, *START(const EpilogueLayout, layout)}
#endif

typedef struct {
  Operands operands;
  EpilogueLayout layout;
} Epilogue;

// A vector of 16-bit elements moves as whole words. As halves of registers it would take several
// stores, and each load would be waited for at once, to split it.
typedef struct ALIGNED(2 * COLUMNS) {
  u32 at[COLUMNS / 2];
} Pairs;

#define ROW_OF(i)                                                       \
  (epilogue->operands.in##i + at.outer * epilogue->layout.of[i].outer + \
   at.inner * epilogue->layout.of[i].inner + at.row * epilogue->layout.of[i].row)

#define LOAD_VECTOR(Pack, i) inputs->in##i = *(GLOBAL const Pack*)(ROW_OF(i) + at.column)
#define LOAD_REPEATED(Pack, i) EACH_COLUMN inputs->in##i.at[c] = *ROW_OF(i)
#define LOAD_STRIDED(Pack, i)       \
  EACH_COLUMN inputs->in##i.at[c] = \
      ROW_OF(i)[(at.column + min(c, at.count - 1)) * epilogue->layout.of[i].column]

// Given an address that is counted in elements, NVRTC would split the store.
#define STORE_VECTOR(Pack, name) \
  ((GLOBAL Pack*)epilogue->operands.name)[(u64)at.out / COLUMNS] = name
#define STORE_STRIDED(Pack, name) \
  EACH_COLUMN if (c < at.count) epilogue->operands.name[at.out + c] = name.at[c]
