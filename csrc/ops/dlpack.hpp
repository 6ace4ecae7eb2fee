// What the bindings need of DLPack, beside the public import and export.
#pragma once

#include "core/dlpack.hpp"
#include "core/value.hpp"

namespace serrate::detail {

// Its shape, dtype and device. Throws BufferError if serrate has no such dtype or device.
Value spec_of(const dlpack::Tensor& tensor);

}  // namespace serrate::detail
