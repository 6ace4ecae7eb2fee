// The source of the map kernel (see kernels/map.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"
#include "program/program.hpp"

namespace serrate::detail::gpu {

#include "gpu/map/kernels/map_arguments.h"

// Whether a map kernel has room for its MapLayout among its parameters.
bool layout_fits(const Program& program, const Target& target);

Source map_source(const Program& program, const Target& target = {});

}  // namespace serrate::detail::gpu
