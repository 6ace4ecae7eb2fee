// OpenCL C 1.2's spelling of what the portable kernels in csrc/gpu need. It opens each of
// their sources, and uses no extension but cl_khr_fp64, where the device has that.
//
// The engine defines HAS_FLOAT64, and NVIDIA as the compute capability's major number or else 0.

// Contraction would make fused and unfused results differ.
#pragma OPENCL FP_CONTRACT OFF

typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;

#define KERNEL __kernel __attribute__((reqd_work_group_size(kBlockThreads, 1, 1))) void
#define RESIDENT_KERNEL(blocks) KERNEL
#define INLINE static inline __attribute__((always_inline))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SHARED __local   // Declares a block's memory, at the top of a kernel.
#define LOCAL __local    // Marks a pointer into it.
#define GLOBAL __global  // Marks a pointer into a buffer.

// A kernel takes an address in a buffer as BUFFER(type, name), and START(type, name) points to it.
// The offset, in bytes, is a parameter of its own because a sub-buffer must be aligned.
#define BUFFER(type, name) GLOBAL type *name##_buffer, const u64 name##_offset
#define START(type, name) ((GLOBAL type*)((GLOBAL u8*)name##_buffer + name##_offset))

// Threads. A block is a work-group. Warps are in warps.cl.

#define thread_index() ((int)get_local_id(0))
#define block_index() ((i64)get_group_id(0))
#define block_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define memory_fence() mem_fence(CLK_GLOBAL_MEM_FENCE)
#define prefetch_byte(address) prefetch(address, 1)

// Adds to a counter atomically, and returns what it held. Only its low half changes, since not
// every device has 64-bit atomics.
INLINE i64 fetch_add(GLOBAL i64* counter, i64 amount) {
  return atomic_add((volatile GLOBAL u32*)counter, (u32)amount);
}

// Adds to all 64 bits of a word, a half at a time. Its value is defined once the kernel has ended.
INLINE void add_to_word(GLOBAL i64* word, u64 amount) {
  volatile GLOBAL u32* const halves = (volatile GLOBAL u32*)word;
  const u32 low = atomic_add(halves, (u32)amount) + (u32)amount;
  const u32 high = (u32)(amount >> 32) + (low < (u32)amount ? 1 : 0);
  if (high != 0) atomic_add(halves + 1, high);
}

// Bits.

INLINE int count_ones(u32 bits) { return (int)popcount(bits); }
INLINE int leading_zeros(u32 bits) { return (int)clz(bits); }
INLINE u64 multiply_high(u64 a, u64 b) { return mul_hi(a, b); }
INLINE u32 bits_of_f32(f32 value) { return as_uint(value); }
INLINE f32 f32_of_bits(u32 bits) { return as_float(bits); }

// Half types, which are stored as u16 and round to nearest even. Loading and storing a `half` needs
// no extension.

INLINE f32 widen_float16(u16 bits) {
#if NVIDIA
  f32 value;
  __asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return vload_half(0, (const half*)&bits);
#endif
}

INLINE u16 round_float16(f32 value) {
  u16 bits;
#if NVIDIA
  __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  vstore_half_rte(value, 0, (half*)&bits);
#endif
  return bits;
}

INLINE f32 widen_bfloat16(u16 bits) { return f32_of_bits((u32)bits << 16); }

INLINE u16 round_bfloat16(f32 value) {
#if NVIDIA >= 8
  u16 bits;
  __asm__("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const u32 bits = bits_of_f32(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// The larger or smaller value, or NaN if either is.

INLINE f32 maximum_f32(f32 a, f32 b) {
#if NVIDIA >= 8
  f32 result;
  __asm__("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : fmax(a, b);
#endif
}

INLINE f32 minimum_f32(f32 a, f32 b) {
#if NVIDIA >= 8
  f32 result;
  __asm__("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a || b != b ? a + b : fmin(a, b);
#endif
}

// Exactly -1 or 1 wherever that is the nearest float. PoCL's built-in stops an ULP short.
INLINE f32 tanh_f32(f32 a) { return fabs(a) > 9.02f ? copysign(1.0f, a) : tanh(a); }

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef double f64;

INLINE f64 f64_of_bits(u64 bits) { return as_double(bits); }
INLINE f64 maximum_f64(f64 a, f64 b) { return a != a || b != b ? a + b : fmax(a, b); }
INLINE f64 minimum_f64(f64 a, f64 b) { return a != a || b != b ? a + b : fmin(a, b); }
INLINE f64 tanh_f64(f64 a) { return fabs(a) > 19.07f ? copysign((f64)1, a) : tanh(a); }
#endif
