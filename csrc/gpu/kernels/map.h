// The map family: an elementwise Program over strided, broadcast operands.
//
// Each thread turns its index into a place in every operand, and runs the Program there. Where the
// host has found every operand to be aligned and either contiguous or constant along the innermost
// axis, a thread takes a pack of COLUMNS elements, which moves up to 16 bytes at a time. Other
// threads take single elements: all of them otherwise, or just those after the last whole pack.
//
// A thread loads all its inputs before it stores, so an output may be one of the inputs.
//
// The emitter provides OPERANDS, COLUMNS, LAYOUT_FITS, Operands, map_pack and map_element.

// One parameter, not two: NVIDIA's compiler gives every thread its own copy in memory of a
// parameter of up to 128 bytes that is indexed at run time, which costs more than the op.
typedef struct {
  MapShape shape;
  i64 strides[OPERANDS][kMapAxes];  // In elements.
} MapLayout;

// With many operands it may exceed the device's room for parameters, and then comes in a buffer.
#if LAYOUT_FITS
#define LAYOUT_PARAMETER const MapLayout layout
#else
#define LAYOUT_PARAMETER BUFFER(const MapLayout, stored_layout)
#define layout (*START(const MapLayout, stored_layout))
#endif

KERNEL map(LAYOUT_PARAMETER, OPERAND_PARAMETERS) {
  const Operands operands = {OPERAND_NAMES};
  const i64 thread = block_index() * kBlockThreads + thread_index();
  const bool packed = thread < layout.shape.packs;
  i64 index = packed ? thread * COLUMNS : thread + layout.shape.packs * (COLUMNS - 1);
  if (index >= layout.shape.elements) return;

  i64 places[OPERANDS] = {0};
  int axis = 0;
  ROLLED for (; axis + 1 < layout.shape.rank; ++axis) {
    const i64 outer = quotient(index, layout.shape.sizes[axis]);
    const i64 inner = index - outer * layout.shape.sizes[axis].value;
    UNROLLED for (int i = 0; i < OPERANDS; ++i) places[i] += inner * layout.strides[i][axis];
    index = outer;
  }
  bool repeats[OPERANDS];
  UNROLLED for (int i = 0; i < OPERANDS; ++i) {
    places[i] += index * layout.strides[i][axis];
    repeats[i] = layout.strides[i][0] == 0;
  }

  if (packed) {
    map_pack(&operands, places, repeats);
  } else {
    map_element(&operands, places);
  }
}
