#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "serrate/array.hpp"

namespace serrate {

/// One fused step.
struct Kernel {
  std::vector<std::string> ops;  ///< What it computes, in order.
  std::string over;              ///< The shape that it covers, and the axes that it reduces.
  std::string stop;              ///< Why fusion ends here.
};

/// How a fused function runs.
struct Plan {
  std::vector<Kernel> kernels;
};
SERRATE_API std::string to_string(const Kernel& kernel);
SERRATE_API std::string to_string(const Plan& plan);

struct CacheInfo {
  std::int64_t hits = 0;
  std::int64_t misses = 0;  ///< Traces.
};

/// A function that is traced once and then run as few kernels. Copies share their traces, and any
/// thread may call it.
class SERRATE_API Fused {
 public:
  using Function = std::function<std::vector<Array>(const std::vector<Array>&)>;

  explicit Fused(Function function);
  std::vector<Array> operator()(const std::vector<Array>& arguments) const;
  /// Traces, and runs nothing.
  Plan explain(const std::vector<Array>& arguments) const;
  CacheInfo cache_info() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

inline Fused fuse(Fused::Function function) { return Fused(std::move(function)); }

}  // namespace serrate
