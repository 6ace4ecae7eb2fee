// Ops that run along one axis. On the ragged axis, each segment starts afresh.
#pragma once

#include <cstdint>
#include <optional>

#include "serrate/array.hpp"

namespace serrate {

struct ScanOptions {
  std::optional<std::int64_t> axis = {};  ///< Only for a vector may it be left out.
  bool reverse = false;                   ///< Whether to start from the end.
  // For cumulative_sum and cumulative_prod:
  std::optional<DType> dtype = {};  ///< The dtype to compute in.
  bool include_initial = false;     ///< Whether to start with the result for no elements.
};

SERRATE_API Array cumulative_sum(const Array& x, const ScanOptions& options = {});
SERRATE_API Array cumulative_prod(const Array& x, const ScanOptions& options = {});
/// The largest or smallest element so far, in the dtype of `x`. NaN propagates.
SERRATE_API Array cumulative_max(const Array& x, const ScanOptions& options = {});
SERRATE_API Array cumulative_min(const Array& x, const ScanOptions& options = {});
/// log(cumulative_sum(exp(x))), without overflow.
SERRATE_API Array logcumsumexp(const Array& x, const ScanOptions& options = {});
/// y[t] = x[t] + decay[t] * y[t - 1], from y[0] = x[0]. The decay broadcasts to the shape of `x`.
SERRATE_API Array linear_scan(const Array& x, const Operand& decay,
                              const ScanOptions& options = {});

enum class RollingOp : std::uint8_t { sum, mean, max, min };

struct RollingOptions {
  std::optional<std::int64_t> axis = {};  ///< Only for a vector may it be left out.
};

/// Reduces the last `size` rows up to each one, or fewer at the start. The dtype is the
/// reduction's.
SERRATE_API Array rolling(const Array& x, std::int64_t size, RollingOp op,
                          const RollingOptions& options = {});

struct ShiftOptions {
  std::optional<std::int64_t> axis = {};  ///< Only for a vector may it be left out.
  Scalar fill = 0;
};

/// y[t] = x[t - n], or the fill where there is none.
SERRATE_API Array shift(const Array& x, std::int64_t n, const ShiftOptions& options = {});

}  // namespace serrate
