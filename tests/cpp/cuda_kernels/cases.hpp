// The sources that compile.cpp compiles.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "gpu/codegen/source.hpp"
#include "program/builder.hpp"

namespace serrate::detail {

struct Case {
  std::string name;
  gpu::Source source;
  std::uint32_t stack_bytes = UINT32_MAX;  // The most that one of its kernels may use.
  int architecture = 0;
};

template <class... Terms>
Term apply(ProgramBuilder& builder, Op op, Terms... operands) {
  return builder.apply(op, std::array{operands...});
}

// These have no architecture yet.
std::vector<Case> portable_cases();
std::vector<Case> tensor_core_cases();
// Whether every preset fits in the shared memory of its chip.
bool presets_fit();

}  // namespace serrate::detail
