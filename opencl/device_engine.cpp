#include "opencl/device_engine.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "core/message.hpp"
#include "opencl/compiler.hpp"
#include "opencl/kernel.hpp"
#include "opencl/kernel_text.hpp"
#include "opencl/user_module.hpp"

namespace serrate::detail::opencl_engine {
namespace {

// A skeleton takes a few arguments besides the Program's.
constexpr int kMaxArguments = kMaxOperands + kMaxScalars + 16;

struct LoadedModule final : gpu::Module {
  using Module::Module;
  std::deque<Kernel> kernels;
};

gpu::Target target_of(const FoundDevice& device) {
  constexpr int kWarpCapability = 7;  // From here on, threads of a warp wait for each other.
  const Limits& limits = device.limits;
  gpu::Target target = {.parameter_bytes = limits.parameter_bytes};
  const std::int64_t threads = std::min(limits.group_size, limits.group_axes[0]);
  if (limits.nvidia >= kWarpCapability && threads >= target.threads &&
      limits.local_bytes >= target.shared_bytes) {
    return target;
  }
  target.warp = 1;
  target.threads =
      static_cast<int>(std::bit_floor<gpu::u64>(std::min<gpu::i64>(threads, target.threads)));
  target.shared_bytes = limits.local_bytes;
  // A CPU looks ahead by itself, and its drivers are slow to compile.
  target.unroll = device.hardware.kind == "cpu" ? 1 : 4;
  return target;
}

}  // namespace

DeviceEngine::DeviceEngine(const FoundDevice& device)
    : GpuEngine(device.hardware.compute_units, target_of(device)),
      queue_(device),
      memory_(queue_, counters) {
  has_float64 = device.limits.float64;
}

BufferPtr DeviceEngine::borrow(void* /*data*/, std::size_t /*bytes*/,
                               std::function<void()> /*release*/) {
  fail<BufferError>("borrow: memory on ", queue_.device.hardware.device,
                    " has no address to wrap. Borrow host memory, and copy it with `to`.");
}

void DeviceEngine::share(Buffer& /*buffer*/, std::uintptr_t /*stream*/) {
  fail<BufferError>("__dlpack__: a tensor on ", queue_.device.hardware.device,
                    " can be exported only as a copy to the CPU. Call .to('cpu') first.");
}

void DeviceEngine::write(Memory to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const auto [block, offset] = address_of(to);
  check(loader().write(queue_.handle, block, 1, offset, bytes, from, 0, nullptr, nullptr),
        "copy to the device");
}

void DeviceEngine::read(void* to, Memory from, std::size_t bytes) {
  if (bytes == 0) return;
  const auto [block, offset] = address_of(from);
  check(loader().read(queue_.handle, block, 1, offset, bytes, to, 0, nullptr, nullptr),
        "copy from the device");
}

std::unique_ptr<const UserModule> DeviceEngine::compile(const std::string& source) {
  return compile_user_module(queue_, memory_, counters, source);
}

gpu::ModulePtr DeviceEngine::load(const gpu::Source& source) {
  const Limits& limits = queue_.device.limits;
  // To hand over an executable, PoCL would generate code for every kernel, and for groups of any
  // size. That takes several times as long as what it generates, and keeps, at a kernel's first
  // launch.
  const auto product = queue_.device.identity.find("PoCL") == std::string::npos
                           ? Build::Product::executable
                           : Build::Product::object;
  const Build build(
      queue_, message(kDialectText, source.target.has_warps() ? kWarpsText : "", source.text),
      message("-D HAS_FLOAT64=", limits.float64 ? 1 : 0, " -D NVIDIA=", limits.nvidia), product);
  OwnedProgram program = build.from_disk();
  if (!program) program = build.from_source(counters);
  auto module = std::make_shared<LoadedModule>(source.target);
  for (const char* name : source.kernels) {
    const Kernel& kernel = module->kernels.emplace_back(queue_, program, name);
    if (std::min(kernel.max_group_size(), limits.kernel_group_size) < source.target.threads ||
        kernel.local_bytes() > limits.local_bytes) {
      return nullptr;
    }
  }
  return module;
}

// An address in a buffer is two arguments, the block and an offset in bytes, since a sub-buffer
// could start only at a multiple of the device's alignment.
void DeviceEngine::launch(const gpu::Module& module, int kernel, gpu::i64 blocks,
                          const gpu::Arguments& arguments) {
  std::array<Address, kMaxArguments> addresses;
  SmallVector<Kernel::Bytes, 20> parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].value.empty()) {
      parameters.push_back(arguments[i].value);
      continue;
    }
    addresses[i] = address_of(arguments[i].memory);
    parameters.push_back(bytes_of(addresses[i].block));
    parameters.push_back(bytes_of(addresses[i].offset));
  }
  const std::array threads = {static_cast<Size>(blocks * module.target.threads)};
  const std::array group_size = {static_cast<Size>(module.target.threads)};
  const Kernel& chosen = static_cast<const LoadedModule&>(module).kernels[kernel];
  check(chosen.launch(threads, group_size, parameters), "launch a kernel");
  ++counters.launches;
}

}  // namespace serrate::detail::opencl_engine
