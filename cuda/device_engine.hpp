#pragma once

#include "cuda/compiler.hpp"
#include "cuda/loaded_module.hpp"
#include "cuda/memory.hpp"
#include "cuda/tensor_cores.hpp"
#include "gpu/engine.hpp"

namespace serrate::detail::cuda_engine {

// The engine of one GPU. It works in the device's primary context, which it shares with PyTorch and
// the other users of the CUDA runtime, and on the calling thread's stream.
class DeviceEngine final : public gpu::GpuEngine {
 public:
  // `device` is the driver's handle for the `index`th GPU, which runs code for `architecture`.
  DeviceEngine(int index, int device, const Compiler& compiler, int architecture);

  using GpuEngine::run;
  void run(const MatmulLaunch& matmul) override;
  void run(const AttentionLaunch& attention) override;
  void join(const JoinLaunch& launch) override;
  BufferPtr allocate(std::size_t bytes) override;
  BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release) override;
  void share(Buffer& buffer, std::uintptr_t stream) override;
  std::uintptr_t current_stream() override;
  bool is_capturing() override;
  void write(Memory to, const void* from, std::size_t bytes) override;
  void read(void* to, Memory from, std::size_t bytes) override;
  MarkPtr mark() override;
  void follow(const Mark& mark) override;
  void synchronize() override;
  void empty_cache() override;
  std::int64_t bytes_cached() override;
  std::unique_ptr<const UserModule> compile(const std::string& source) override;

  // For users' kernels.
  const Compiler& compiler() const { return compiler_; }
  int architecture() const { return chip_.architecture; }
  ContextHandle context() const { return context_; }
  void launch_function(const LoadedModule& module, FunctionHandle function, const KernelGrid& grid,
                       const gpu::Arguments& arguments, unsigned shared_bytes = 0);

 private:
  static KernelGrid linear_grid(gpu::i64 blocks, int threads);

  gpu::ModulePtr load(const gpu::Source& source) override;
  void launch(const gpu::Module& module, int kernel, gpu::i64 blocks,
              const gpu::Arguments& arguments) override;
  void copy(Memory to, Memory from, std::size_t bytes) override;
  void zero(Memory to, std::size_t bytes) override;
  Buffer* new_polled_fault() override;
  void finish_stream() override;

  // Throws Error if this thread's stream is being captured. `action` completes "serrate cannot".
  void refuse_capture(const char* action);
  // As `write`, with no wait. A graph keeps its own copy of a kernel's parameters.
  void write_as_parameters(Memory to, std::span<const std::byte> bytes);

  // Queues `work(stream)` after what it must wait for on each buffer, and notes it there. Returns
  // whether it went into a graph.
  template <class Work>
  bool submit(const gpu::Arguments& arguments, const char* action, Work work);

  int index_;
  const Compiler& compiler_;
  Chip chip_;
  ContextHandle context_;
  DeviceMemory memory_;
};

}  // namespace serrate::detail::cuda_engine
