// CUDA's spelling of what the portable kernels in csrc/gpu need. It opens every source that
// NVRTC compiles, and includes nothing, so no toolkit has to be installed.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define KERNEL extern "C" __global__ __launch_bounds__(kBlockThreads) void
// Leaves registers for that many blocks on each multiprocessor.
#define RESIDENT_KERNEL(blocks) extern "C" __global__ __launch_bounds__(kBlockThreads, blocks) void
#define INLINE static __device__ __forceinline__
#define METHOD __device__ __forceinline__  // For the C++ of the kernels on tensor cores.
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SHARED __shared__  // Declares a block's memory, at the top of a kernel.
#define LOCAL              // Marks a pointer into it.
#define GLOBAL             // Marks a pointer into a buffer.

// A kernel takes an address in a buffer as BUFFER(type, name), and START(type, name) points to it.
#define BUFFER(type, name) type* name##_buffer
#define START(type, name) name##_buffer

// Threads. A warp is 32 consecutive threads of a block, which all reach a warp_ call together.

#define thread_index() ((int)threadIdx.x)
#define block_index() ((i64)blockIdx.x)
#define block_barrier() __syncthreads()
#define memory_fence() __threadfence_system()
#define prefetch_byte(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#define warp_barrier() __syncwarp()
#define warp_ballot(holds) __ballot_sync(~0u, holds)
#define warp_shuffle(type, value, lane) __shfl_sync(~0u, value, lane)
#define warp_shuffle_xor(type, value, distance) __shfl_xor_sync(~0u, value, distance)

// The lanes that agree with this one on whether `word` has `bit`. Written in C, it takes twice the
// instructions.
INLINE u32 warp_agreeing(u32 word, u32 bit) {
  u32 lanes = word & bit;
  asm volatile(
      "{ .reg .pred has; setp.ne.u32 has, %0, 0; vote.sync.ballot.b32 %0, has, 0xffffffff;"
      "  @!has not.b32 %0, %0; }"
      : "+r"(lanes));
  return lanes;
}

// Adds to a counter atomically, and returns what it held.
INLINE i64 fetch_add(i64* counter, i64 amount) {
  return (i64)atomicAdd((u64*)counter, (u64)amount);
}

// Adds to all 64 bits of a word atomically. Its value is defined once the kernel has ended.
INLINE void add_to_word(i64* word, u64 amount) { atomicAdd((u64*)word, amount); }

// OpenCL's atomics on a u32, in a buffer or in a block's memory. Each returns what it held.
#define atomic_add(word, amount) atomicAdd(word, amount)
#define atomic_or(word, bits) atomicOr(word, bits)
#define atomic_max(word, value) atomicMax(word, value)
#define atomic_cmpxchg(word, expected, value) atomicCAS(word, expected, value)

// Bits.

INLINE int count_ones(u32 bits) { return __popc(bits); }
INLINE int leading_zeros(u32 bits) { return __clz((int)bits); }
INLINE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
INLINE u32 bits_of_f32(f32 value) { return __float_as_uint(value); }
INLINE f32 f32_of_bits(u32 bits) { return __uint_as_float(bits); }
INLINE f64 f64_of_bits(u64 bits) { return __longlong_as_double((i64)bits); }

// Half types, which are stored as u16 and round to nearest even.

INLINE f32 widen_float16(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE u16 round_float16(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE f32 widen_bfloat16(u16 bits) { return f32_of_bits((u32)bits << 16); }

INLINE u16 round_bfloat16(f32 value) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const u32 bits = bits_of_f32(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// The larger or smaller value, or NaN if either is. The order of the arguments does not matter,
// even for zeros of both signs: reductions across a warp rely on that.

INLINE f32 maximum_f32(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fmaxf(a, b);
#endif
}

INLINE f32 minimum_f32(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fminf(a, b);
#endif
}

INLINE f64 maximum_f64(f64 a, f64 b) { return a != a || b != b ? a + b : fmax(a, b); }
INLINE f64 minimum_f64(f64 a, f64 b) { return a != a || b != b ? a + b : fmin(a, b); }

// Exactly -1 or 1 far from 0.
INLINE f32 tanh_f32(f32 a) { return tanh(a); }
INLINE f64 tanh_f64(f64 a) { return tanh(a); }
