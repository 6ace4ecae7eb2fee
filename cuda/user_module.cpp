// Users' own CUDA kernels.
#include "cuda/user_module.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/message.hpp"
#include "cuda/device_engine.hpp"
#include "cuda/loaded_module.hpp"
#include "gpu/runtime/disk_cache.hpp"

namespace serrate::detail::cuda_engine {
namespace {

class CudaKernel final : public UserKernel {
 public:
  CudaKernel(DeviceEngine& engine, std::shared_ptr<const LoadedModule> module,
             FunctionHandle function)
      : engine_(engine), module_(std::move(module)), function_(function) {
    const ContextScope scope(engine.context());
    check(driver().function_attribute(&max_threads_, kMaxBlockThreads, function), "query a kernel");
  }

  void launch(const KernelGrid& grid, std::span<const KernelArgument> arguments) const override {
    // The same on every GPU that CUDA 12 supports.
    check_grid(grid, {.groups = {0x7fffffff, 0xffff, 0xffff},
                      .group_axes = {1024, 1024, 64},
                      .group_size = max_threads_});
    gpu::Arguments given;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      switch (parameters[i].kind) {
        case KernelParameter::Kind::pointer:
          given.push_back(gpu::writes(arguments[i].memory));
          break;
        case KernelParameter::Kind::value:
          given.push_back(gpu::by_value(arguments[i].value));
          break;
        default: given.push_back(gpu::reads(arguments[i].memory));
      }
    }
    engine_.launch_function(*module_, function_, grid, given);
  }

 private:
  DeviceEngine& engine_;
  std::shared_ptr<const LoadedModule> module_;
  FunctionHandle function_;
  int max_threads_ = 0;
};

class CudaModule final : public UserModule {
 public:
  CudaModule(DeviceEngine& engine, std::string source)
      : engine_(engine),
        source_(std::move(source)),
        key_(engine.compiler().user_cache_key(source_, engine.architecture())) {
    const std::string cubin = gpu::DiskCache().find_or_make(key_, [this] {
      std::string made = engine_.compiler().compile_user(source_, engine_.architecture());
      ++engine_.counters.compilations;
      return made;
    });
    module_ = std::make_shared<LoadedModule>(engine.context(), cubin);
  }

  std::shared_ptr<const UserKernel> kernel(const std::string& name) const override {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == ':'; };
    if (name.empty() || !std::ranges::all_of(name, is_plain)) return nullptr;
    const std::string key = message("signature of ", name, " in ", key_);
    const std::string signature = gpu::DiskCache().find_or_make(
        key, [&] { return engine_.compiler().signature(source_, name, engine_.architecture()); });
    const std::size_t space = signature.find(' ');
    if (space == std::string::npos) return nullptr;
    FunctionHandle function = module_->find(signature.substr(0, space).c_str());
    if (function == nullptr) return nullptr;
    auto found = std::make_shared<CudaKernel>(engine_, module_, function);
    found->parameters = parse_parameters(signature.substr(space + 1));
    return found;
  }

 private:
  DeviceEngine& engine_;
  std::string source_;
  std::string key_;
  std::shared_ptr<const LoadedModule> module_;
};

}  // namespace

std::unique_ptr<const UserModule> compile_user_module(DeviceEngine& engine,
                                                      const std::string& source) {
  return std::make_unique<CudaModule>(engine, source);
}

}  // namespace serrate::detail::cuda_engine
