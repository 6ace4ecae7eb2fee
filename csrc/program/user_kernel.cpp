// Parses the parameter list of a user's kernel, and checks a grid against a device's limits.
#include "program/user_kernel.hpp"

#include <algorithm>
#include <sstream>
#include <string_view>
#include <utility>

#include "core/message.hpp"

namespace serrate::detail {
namespace {

// `long` has 64 bits in OpenCL C, and in CUDA on every system that serrate runs on.
std::optional<DType> dtype_named(std::string_view type) {
  static constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
      {"bool", DType::boolean},
      {"char", DType::int8},
      {"signed char", DType::int8},
      {"short", DType::int16},
      {"int", DType::int32},
      {"long", DType::int64},
      {"long long", DType::int64},
      {"uchar", DType::uint8},
      {"unsigned char", DType::uint8},
      {"ushort", DType::uint16},
      {"unsigned short", DType::uint16},
      {"uint", DType::uint32},
      {"unsigned int", DType::uint32},
      {"ulong", DType::uint64},
      {"unsigned long", DType::uint64},
      {"unsigned long long", DType::uint64},
      {"half", DType::float16},
      {"float", DType::float32},
      {"double", DType::float64},
  });
  for (const auto& [name, dtype] : kTypes) {
    if (name == type) return dtype;
  }
  return {};
}

KernelParameter parse_parameter(const std::string& declaration) {
  using Kind = KernelParameter::Kind;
  const auto stars = std::ranges::count(declaration, '*');
  std::istringstream words(declaration.substr(0, declaration.find('*')));
  std::string type;
  bool is_const = false;
  for (std::string word; words >> word;) {
    is_const = is_const || word == "const";
    if (word != "const" && word != "volatile") type += (type.empty() ? "" : " ") + word;
  }
  const std::optional<DType> dtype = dtype_named(type);
  Kind kind = is_const ? Kind::const_pointer : Kind::pointer;
  // A value of any other type has a size that we do not know, and not every driver checks it.
  if (stars == 0) kind = dtype ? Kind::value : Kind::unsupported;
  if (stars > 1 || type.starts_with("local ")) kind = Kind::unsupported;
  return {kind, dtype, declaration};
}

}  // namespace

std::vector<KernelParameter> parse_parameters(const std::string& list) {
  std::vector<KernelParameter> parameters;
  int depth = 0;  // Commas inside a template's or a function's brackets divide nothing.
  std::size_t start = 0;
  for (std::size_t i = 0; start < list.size(); ++i) {
    const char letter = i < list.size() ? list[i] : '\0';
    if (letter == '<' || letter == '(') ++depth;
    if (letter == '>' || letter == ')') --depth;
    if (letter != '\0' && (letter != ',' || depth > 0)) continue;
    parameters.push_back(parse_parameter(list.substr(start, i - start)));
    start = i + 2;
  }
  return parameters;
}

void check_grid(const KernelGrid& grid, const GridLimits& limits) {
  std::int64_t threads = 1;
  for (int axis = 0; axis < grid.rank; ++axis) {
    if (grid.groups[axis] > limits.groups[axis]) {
      fail<ValueError>("groups is ", grid.groups[axis], " on axis ", axis, ", and the limit is ",
                       limits.groups[axis], ".");
    }
    if (grid.group_size[axis] > limits.group_axes[axis]) {
      fail<ValueError>("group_size is ", grid.group_size[axis], " on axis ", axis,
                       ", and the limit is ", limits.group_axes[axis], ".");
    }
    threads *= grid.group_size[axis];
  }
  if (threads > limits.group_size) {
    fail<ValueError>("group_size makes ", threads, " threads, and this kernel's limit is ",
                     limits.group_size, ".");
  }
}

}  // namespace serrate::detail
