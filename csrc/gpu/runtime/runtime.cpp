#include "gpu/runtime/runtime.hpp"

#include "core/message.hpp"

namespace serrate::detail::gpu {

ModulePtr Runtime::load_fitting(const std::function<Source(const Target&)>& source_for) {
  for (Target target = target_;;) {
    const Source source = source_for(target);
    if (ModulePtr module = load(source)) return module;
    if (source.target.threads == 1) {
      fail<Error>("the device cannot run the kernel ", source.kernels.front(),
                  " even with one thread in a block");
    }
    target.warp = 1;
    target.threads = source.target.threads / 2;
  }
}

}  // namespace serrate::detail::gpu
