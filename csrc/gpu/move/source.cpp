#include "gpu/move/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {

Source move_source(int unit_bytes, const Target& target) {
  const Target fitted = target.with_shared_bytes(kPackThreadBytes);
  const std::string unit =
      unit_bytes == 16 ? "struct ALIGNED(16) { u64 words[2]; }" : message("u", 8 * unit_bytes);
  return {message(common_text(fitted), define("UNIT_BYTES", unit_bytes), "typedef ", unit,
                  " Unit;\n", kMoveArgumentsText, kMoveText),
          {"pack", "unpack", "scatter"},
          fitted};
}

}  // namespace serrate::detail::gpu
