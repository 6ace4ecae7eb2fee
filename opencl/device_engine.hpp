#pragma once

#include "gpu/engine.hpp"
#include "opencl/memory.hpp"
#include "opencl/queue.hpp"

namespace serrate::detail::opencl_engine {

// The engine of one OpenCL device.
class DeviceEngine final : public gpu::GpuEngine {
 public:
  explicit DeviceEngine(const FoundDevice& device);

  BufferPtr allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release) override;
  void share(Buffer& buffer, std::uintptr_t stream) override;
  void write(Memory to, const void* from, std::size_t bytes) override;
  void read(void* to, Memory from, std::size_t bytes) override;
  MarkPtr mark() override { return queue_.mark(); }
  void follow(const Mark& /*mark*/) override {}  // The one queue is in order.
  void synchronize() override { queue_.finish(); }
  void empty_cache() override { memory_.empty(); }
  std::int64_t bytes_cached() override { return memory_.bytes_cached(); }
  std::unique_ptr<const UserModule> compile(const std::string& source) override;

 private:
  gpu::ModulePtr load(const gpu::Source& source) override;
  void launch(const gpu::Module& module, int kernel, gpu::i64 blocks,
              const gpu::Arguments& arguments) override;
  void copy(Memory to, Memory from, std::size_t bytes) override { memory_.copy(to, from, bytes); }
  void zero(Memory to, std::size_t bytes) override { memory_.fill(address_of(to), 0, bytes); }

  Queue queue_;
  DeviceMemory memory_;
};

}  // namespace serrate::detail::opencl_engine
