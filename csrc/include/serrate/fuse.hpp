#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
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
  std::int64_t misses = 0;  ///< Recipes built.
};

/// A function that runs as few kernels. Each call records its ops, so what it captures is current,
/// and calls that record the same ops share a recipe. So do copies, and any thread may call it.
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

/// Fuses a function from any number of arrays to any number.
inline Fused fuse(Fused::Function function) { return Fused(std::move(function)); }

/// A Fused that is called like the function that it was made from.
template <class Result, std::derived_from<Array>... Parameters>
  requires std::derived_from<Result, Array> || std::same_as<Result, std::vector<Array>>
class FusedFunction {
 public:
  template <class Function>
  explicit FusedFunction(Function function) : fused_(adapted(std::move(function), Indices{})) {}

  Result operator()(const Parameters&... arguments) const {
    if constexpr (std::derived_from<Result, Array>) {
      return fused_({arguments...})[0];
    } else {
      return fused_({arguments...});
    }
  }
  Plan explain(const Parameters&... arguments) const { return fused_.explain({arguments...}); }
  CacheInfo cache_info() const { return fused_.cache_info(); }

 private:
  using Indices = std::index_sequence_for<Parameters...>;

  template <class Function, std::size_t... Index>
  static Fused::Function adapted(Function function, std::index_sequence<Index...> /*indices*/) {
    return [function = std::move(function)]([[maybe_unused]] const std::vector<Array>& arguments) {
      return std::vector<Array>{function(Parameters(arguments[Index])...)};
    };
  }

  Fused fused_;
};

namespace detail {

template <class Result, class... Parameters>
FusedFunction<Result, std::remove_cvref_t<Parameters>...> fused_type(
    const std::function<Result(Parameters...)>&);

template <class Function>
using FusedTypeOf = decltype(fused_type(std::function(std::declval<Function>())));

}  // namespace detail

/// Fuses a function whose parameters are Arrays, Tensors or Raggeds. It returns one of those, or a
/// std::vector<Array>.
template <class Function>
detail::FusedTypeOf<Function> fuse(Function function) {
  return detail::FusedTypeOf<Function>(std::move(function));
}

}  // namespace serrate
