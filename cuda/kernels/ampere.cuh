// The instructions that came with sm_80: `mma.sync` on each type, `ldmatrix` and `cp.async`.
//
// Both `mma.sync` and `wgmma` leave a warp with 16 rows of accumulators. Of every 8 columns, lane l
// holds four: columns 2 (l % 4) and the next, first in row l / 4 and then in row l / 4 + 8.
//
// The emitter provides STORED_BYTES, and MMA_TYPE, which is PTX's name for the operands' type.

constexpr int kPack = 16 / sizeof(Stored);

extern __shared__ ALIGNED(1024) u8 shared_memory[];

INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// For a value that a whole warp has: the compiler may then keep one copy, and branch as one.
INLINE int uniform(int value) { return warp_shuffle(int, value, 0); }

// The depth of one instruction.
constexpr int kStep = STORED_BYTES == 2 ? 16 : 8;

#if STORED_BYTES == 8
typedef f64 Word;
#else
typedef u32 Word;
#endif

// A lane's share of 16 lines by kStep. It has a word in each quarter: a's go down the lines first,
// and b's along the depth first, so that each half of b's serves one instruction.
struct Fragment {
  Word at[4];
};

// To nearest. `mma.sync` itself would truncate, and so shrink every product.
INLINE u32 round_tf32(u32 word) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(word) : "f"(f32_of_bits(word)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(f32_of_bits(word)));
#endif
  return word;
}

#if STORED_BYTES == 2
// Two neighbours of a row, rounded.
INLINE u32 pack_halves(f32 first, f32 second) {
  u32 word;
  asm("cvt.rn." MMA_TYPE "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}
#endif

// Adds 16 rows by 8 columns of products to `sums`.
#if STORED_BYTES == 8
INLINE void mma(f64* sums, const f64* a, const f64* b) {
#if __CUDA_ARCH__ >= 900  // Where the older shape runs at half speed.
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
  UNROLLED for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
  }
#endif
}
#else
INLINE void mma(f32* sums, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k%10.row.col.f32." MMA_TYPE "." MMA_TYPE
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "n"(kStep));
}
#endif

// Loads four 8 by 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix
// l / 8, and gets word l % 4 of row l / 4 of each, after any transposition.
template <bool kTransposed>
INLINE void ldmatrix(Fragment& fragment, const Stored* run) {
  u32* const words = (u32*)fragment.at;
#define LDMATRIX(modifier)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])               \
               : "r"(shared_address(run))                                                     \
               : "memory")
  if constexpr (kTransposed) {
    LDMATRIX(".trans");
  } else {
    LDMATRIX("");
  }
#undef LDMATRIX
}

// Starts to copy kCount elements, of which only the first `valid` are read. The rest become zeros.
template <int kCount>
INLINE void cp_async(Stored* to, const Stored* from, int valid) {
  constexpr int kBytes = kCount * sizeof(Stored);
  const u32 bytes = valid * sizeof(Stored);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "n"(kBytes)
                 : "memory");
  }
}

INLINE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until only this thread's latest kPending groups of copies are unfinished.
template <int kPending>
INLINE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}
