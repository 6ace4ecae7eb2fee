#include "cuda/tensor_cores.hpp"

#include "core/message.hpp"
#include "cuda/kernel_text.hpp"
#include "gpu/codegen/emitter.hpp"

namespace serrate::detail::cuda_engine {
namespace {

const char* mma_type(DType dtype) {
  if (dtype == DType::float16) return "f16";
  if (dtype == DType::bfloat16) return "bf16";
  return dtype == DType::float32 ? "tf32" : "f64";
}

}  // namespace

std::string mma_text(DType dtype) {
  return message("#define MMA_TYPE \"", mma_type(dtype), "\"\n",
                 gpu::define("STORED_BYTES", size_of(dtype)), kAmpereText);
}

std::string wgmma_text(int columns) {
  const int n = columns / 2;
  std::string registers;
  std::string sums;
  for (int i = 0; i < n; ++i) {
    registers += message(i > 0 ? ", %" : "%", i);
    sums += message(i > 0 ? ", " : "", "\"+f\"(sums[", i, "])");
  }
  // The instruction ends with whether to add, the signs of a and b, and the transpositions.
  const auto overload = [&](const char* transposed, const char* a_type, const std::string& a,
                            const std::string& transpositions, const char* inputs) {
    return message("template <", transposed, ">\nINLINE void wgmma(f32 (&sums)[", n, "], ", a_type,
                   " a, u64 b, int adds) {\n  asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %", n,
                   ", 0; wgmma.mma_async.sync.aligned.m64n", columns,
                   "k16.f32.\" MMA_TYPE \".\" MMA_TYPE \" {", registers, "}, ", a, ", %", n + 1,
                   ", p, 1, 1, ", transpositions, "; }\"\n    : ", sums,
                   " : \"r\"(adds), \"l\"(b), \"n\"((int)kB), ", inputs, ");\n}\n");
  };
  return overload("bool kA, bool kB", "u64", message("%", n + 3), message("%", n + 4, ", %", n + 2),
                  R"("l"(a), "n"((int)kA))") +
         overload("bool kB", "const Fragment&",
                  message("{%", n + 3, ", %", n + 4, ", %", n + 5, ", %", n + 6, "}"),
                  message("%", n + 2), R"("r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]))");
}

}  // namespace serrate::detail::cuda_engine
