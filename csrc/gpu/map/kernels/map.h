// The map family: an elementwise Program over strided, broadcast operands.
//
// Each thread turns its index into an offset in every operand, and runs the Program on a pack of up
// to COLUMNS elements from there. Where the host has found every output to be aligned and
// contiguous along the innermost axis, those are adjacent, and move up to 16 bytes at a time in
// each operand that allows it. Otherwise they are spread evenly over the longest axis, which leaves
// adjacent elements to adjacent threads.
//
// An input is transposed if its elements lie closest along the second axis. Threads then go through
// the first two axes patch by patch, so that neighbours use whole sectors of every operand.
//
// A thread loads all its inputs before it stores, so an output may be one of the inputs.
//
// The emitter provides OPERANDS, LAYOUT_FITS, Operands and map_pack.

// One parameter, not two: NVIDIA's compiler gives every thread its own copy in memory of a
// parameter of up to 128 bytes that is indexed at run time, which costs more than the op.
typedef struct {
  MapShape shape;
  MapStrides strides[OPERANDS];
} MapLayout;

// With many operands it may exceed the device's room for parameters, and then comes in a buffer.
#if LAYOUT_FITS
#define LAYOUT_PARAMETER const MapLayout layout
#else
#define LAYOUT_PARAMETER BUFFER(const MapLayout, stored_layout)
#define layout (*START(const MapLayout, stored_layout))
#endif

// The index that a thread would have without patches, or -1 beyond the end of its line.
INLINE i64 index_along_lines(i64 thread, Patches patches) {
  const int width_shift = (int)patches.width_shift;
  const int height_shift = (int)patches.height_shift;
  const i64 patch = thread >> (width_shift + height_shift);
  const int in_patch = (int)(thread & ((1 << (width_shift + height_shift)) - 1));
  const i64 patch_row = quotient(patch, patches.across);
  const i64 line = (patch_row << height_shift) + (in_patch >> width_shift);
  const i64 column = ((patch - patch_row * patches.across.value) << width_shift) +
                     (in_patch & ((1 << width_shift) - 1));
  return column < patches.line ? line * patches.line + column : -1;
}

KERNEL map(LAYOUT_PARAMETER, OPERAND_PARAMETERS) {
  const Operands operands = {OPERAND_NAMES};
  i64 index = block_index() * kBlockThreads + thread_index();
  if (layout.shape.patches.line > 0) index = index_along_lines(index, layout.shape.patches);
  if ((u64)index >= (u64)layout.shape.threads) return;

  ThreadElements elements = {{0}};
  i64 pack = 0;  // The thread's index along the pack axis.
  int axis = 0;
  ROLLED for (; axis + 1 < (int)layout.shape.rank; ++axis) {
    const i64 outer = quotient(index, layout.shape.sizes[axis]);
    const i64 inner = index - outer * layout.shape.sizes[axis].value;
    UNROLLED for (int i = 0; i < OPERANDS; ++i) {
      elements.offsets[i] += inner * layout.strides[i].along[axis];
    }
    if (axis == (int)layout.shape.pack_axis) pack = inner;
    index = outer;
  }
  UNROLLED for (int i = 0; i < OPERANDS; ++i) {
    elements.offsets[i] += index * layout.strides[i].along[axis];
    elements.strides[i] = layout.strides[i].in_pack;
  }
  if (axis == (int)layout.shape.pack_axis) pack = index;
  elements.count = (int)(pack < layout.shape.longer ? layout.shape.more : layout.shape.fewer);
  elements.vectors = elements.count == COLUMNS ? (u32)layout.shape.vectors : 0;
  map_pack(&operands, &elements);
}
