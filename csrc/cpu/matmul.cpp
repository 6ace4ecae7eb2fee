// The matmul family.
#include "core/message.hpp"
#include "cpu/families.hpp"

namespace serrate::detail::cpu {

void run_matmul(const MatmulLaunch& /*launch*/, Pool& /*pool*/) {
  fail<Error>("matmul: the CPU engine has no kernel for it.");
}

}  // namespace serrate::detail::cpu
