// Warps on NVIDIA's GPUs, whose OpenCL compiler takes inline PTX. It follows dialect.cl in sources
// that are written for warps.
//
// A warp is 32 consecutive threads of a block, which all reach a warp_ call together.

#define warp_barrier() __asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory")
#define warp_shuffle(type, value, lane) shuffle_##type(value, lane, false)
#define warp_shuffle_xor(type, value, distance) shuffle_##type(value, distance, true)

INLINE u32 warp_ballot(bool holds) {
  u32 lanes;
  __asm__ volatile(
      "{ .reg .pred held; setp.ne.u32 held, %1, 0; vote.sync.ballot.b32 %0, held, 0xffffffff; }"
      : "=r"(lanes)
      : "r"((u32)holds));
  return lanes;
}

// The lanes that agree with this one on whether `word` has `bit`. Written in C, it takes twice the
// instructions.
INLINE u32 warp_agreeing(u32 word, u32 bit) {
  u32 lanes = word & bit;
  __asm__ volatile(
      "{ .reg .pred has; setp.ne.u32 has, %0, 0; vote.sync.ballot.b32 %0, has, 0xffffffff;"
      "  @!has not.b32 %0, %0; }"
      : "+r"(lanes));
  return lanes;
}

// The value of lane `lane`, or with `relative` of the lane whose index differs by those bits.
INLINE u32 shuffle_u32(u32 value, int lane, bool relative) {
  u32 result;
  if (relative) {
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=r"(result)
                     : "r"(value), "r"(lane));
  } else {
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=r"(result)
                     : "r"(value), "r"(lane));
  }
  return result;
}

INLINE u64 shuffle_u64(u64 value, int lane, bool relative) {
  const u32 low = shuffle_u32((u32)value, lane, relative);
  return (u64)shuffle_u32((u32)(value >> 32), lane, relative) << 32 | low;
}

#define shuffle_i32(value, lane, relative) as_int(shuffle_u32(as_uint(value), lane, relative))
#define shuffle_f32(value, lane, relative) as_float(shuffle_u32(as_uint(value), lane, relative))
#define shuffle_i64(value, lane, relative) as_long(shuffle_u64(as_ulong(value), lane, relative))
#define shuffle_f64(value, lane, relative) as_double(shuffle_u64(as_ulong(value), lane, relative))
