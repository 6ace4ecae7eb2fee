#include "gpu/scatter_add/source.hpp"

#include <algorithm>
#include <bit>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {

Source scatter_add_source(DType dtype, DType id_dtype, const Target& target) {
  constexpr u64 kEntryBytes = 20;  // A tag and two limbs.
  const u64 fitting = std::bit_floor(static_cast<u64>(target.shared_bytes) / kEntryBytes);
  const auto entries = static_cast<int>(std::min<u64>(fitting, 1024));
  std::vector<const char*> kernels = {"add_values", "find_exponents", "round_sums"};
  if (!is_float(dtype)) kernels.resize(1);
  return {message(common_text(target), "#define ID i", 8 * size_of(id_dtype), "\n",
                  define("IS_FLOAT", is_float(dtype) ? 1 : 0), define("CACHE_ENTRIES", entries),
                  define("BAD_ID", kBadId), kCheckText, kScatterAddArgumentsText, kScatterAddText),
          kernels, target};
}

}  // namespace serrate::detail::gpu
