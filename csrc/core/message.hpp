// Builds error messages, and throws them.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "serrate/device.hpp"
#include "serrate/dtype.hpp"
#include "serrate/error.hpp"

namespace serrate::detail {

// Joins text, integers, dtypes and devices into one string.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, DType>) {
      text += name_of(part);
    } else if constexpr (std::is_same_v<Part, Device>) {
      text += to_string(part);
    } else if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

// Throws E. A message gives the op, the rule and the values.
template <class E, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw E(message(parts...));
}

}  // namespace serrate::detail
