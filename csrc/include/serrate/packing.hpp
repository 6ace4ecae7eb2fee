#pragma once

#include <cstdint>
#include <optional>

#include "serrate/array.hpp"

namespace serrate {

/// Where the padding goes.
enum class Side : std::uint8_t { right, left };

struct PackOptions {
  std::optional<std::int64_t> max_length = {};  ///< The default, or -1, is the longest length.
  Scalar fill = 0;
  Side side = Side::right;
};

/// Pads (total, ...) to (B, L, ...). A longer segment keeps its first L rows.
SERRATE_API Tensor pack_segments(const Tensor& data, const Segments& segments,
                                 const PackOptions& options = {});
/// The bool (B, L) that is true where pack_segments puts a row.
SERRATE_API Tensor presence_mask(const Segments& segments, const PackOptions& options = {});
/// The inverse of pack_segments. Lengths above L are cut if `max_length` is given, else refused.
SERRATE_API Tensor unpack_segments(const Tensor& packed, const Segments& segments,
                                   const PackOptions& options = {});

SERRATE_API Ragged from_padded(const Tensor& padded, const Segments& segments,
                               Side side = Side::right);
/// Keeps the rows where a (B, L) bool or integer mask is true.
SERRATE_API Ragged from_padded(const Tensor& padded, const Tensor& mask);
/// Pads every ragged axis. Only a batch with one takes a `max_length`, or a mask.
SERRATE_API Tensor to_padded(const Ragged& x, const PackOptions& options = {});
/// Puts the rows at the mask's true positions.
SERRATE_API Tensor to_padded(const Ragged& x, const Tensor& mask, Scalar fill = 0);

/// Each row's position in its segment, as int64 with no trailing axes.
SERRATE_API Ragged positions(const Ragged& x);
/// The index of each row's segment, as int64 (B, kRagged). A nested batch is refused.
SERRATE_API Ragged segment_ids(const Ragged& x);

}  // namespace serrate
