#include "gpu/select/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

std::string select_text(int key_bytes, const Target& target) {
  return message(common_text(target), "#define KEY u", key_bytes == 8 ? 64 : 32, "\n",
                 "#define STORED u", 8 * key_bytes, "\n", kSegmentArgumentsText, kTasksText,
                 kSelectArgumentsText, kBestText, kRowSearchText, kLinesText);
}

Target with_digit_counts(const Target& target) {
  const i64 warp_bytes = i64{sizeof(std::uint32_t)} * kSelectDigits;
  return target.with_shared_bytes(warp_bytes / target.warp);
}

}  // namespace

Source ranked_select_source(int key_bytes, const Target& target) {
  return {message(select_text(key_bytes, target), kSelectRankedText),
          {"rank_lines", "merge_ranks"},
          target};
}

Source radix_select_source(int key_bytes, const Target& target) {
  const Target fitted = with_digit_counts(target);
  return {message(select_text(key_bytes, fitted), kSelectRadixText),
          {"count_chunk_digits", "tally_chunks", "compact_lines"},
          fitted};
}

Source order_statistics_source(int key_bytes, const Target& target) {
  const Target fitted = with_digit_counts(target);
  return {message(select_text(key_bytes, fitted), kSelectRadixText, kOrderStatisticsText),
          {"count_chunk_digits", "survey_chunks", "write_statistics", "write_short_statistics"},
          fitted};
}

}  // namespace serrate::detail::gpu
