#include "gpu/move/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {
namespace {

std::string unit_text(int unit_bytes, const Target& target) {
  const std::string unit =
      unit_bytes == 16 ? "struct ALIGNED(16) { u64 words[2]; }" : message("u", 8 * unit_bytes);
  return message(common_text(target), define("UNIT_BYTES", unit_bytes), "typedef ", unit,
                 " Unit;\n", kMoveArgumentsText);
}

}  // namespace

Source move_source(int unit_bytes, const Target& target) {
  const Target fitted = target.with_shared_bytes(kPackThreadBytes);
  return {message(unit_text(unit_bytes, fitted), kMoveText), {"pack", "unpack"}, fitted};
}

Source scatter_source(int unit_bytes, const Target& target) {
  return {message(unit_text(unit_bytes, target), define("BAD_ID", kBadId), kCheckText,
                  kReviewIdsText, kScatterText),
          {"review_ids", "scatter", "fill_masked"},
          target};
}

}  // namespace serrate::detail::gpu
