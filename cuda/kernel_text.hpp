// The text of each file in kernels/, and of dialect.cuh, which the build embeds.
#pragma once

#include <string_view>

namespace serrate::detail::cuda_engine {

extern const std::string_view kAmpereText;
extern const std::string_view kDialectText;
extern const std::string_view kHopperArgumentsText;
extern const std::string_view kHopperText;
extern const std::string_view kTensorTilesText;
extern const std::string_view kWarpMatmulText;
extern const std::string_view kWarpgroupMatmulText;

}  // namespace serrate::detail::cuda_engine
