// Users' own OpenCL kernels.
#include "opencl/user_module.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/message.hpp"
#include "opencl/compiler.hpp"
#include "opencl/kernel.hpp"

namespace serrate::detail::opencl_engine {
namespace {

struct Owner {
  const Queue& queue;
  DeviceMemory& memory;
  Counters& counters;
};

std::string declaration_of(KernelHandle kernel, Count index) {
  const auto info = loader().parameter_info;
  const auto space = ask<Query>(info, kernel, index, kParameterSpace);
  const bool is_const =
      (ask<Flags>(info, kernel, index, kParameterQualifiers) & kConstQualifier) != 0;
  return message(space == kLocalSpace ? "local " : "",
                 is_const || space == kConstantSpace ? "const " : "",
                 ask_text(info, kernel, index, kParameterType));
}

// A line for each kernel, such as "scale(float*, int)".
std::string signatures_of(const Queue& queue, const OwnedProgram& program) {
  std::istringstream names(ask_text(loader().program_info, program.get(), kKernelNames));
  std::string lines;
  for (std::string name; getline(names, name, ';');) {
    const Kernel kernel(queue, program, name.c_str());
    lines += name + "(";
    for (Count i = 0; i < ask<Count>(loader().kernel_info, kernel.handle(), kParameterCount); ++i) {
      lines += message(i > 0 ? ", " : "", declaration_of(kernel.handle(), i));
    }
    lines += ")\n";
  }
  return lines;
}

// A user's pointer has no offset, so a view that starts inside its block is passed as a copy.
class StandIns {
 public:
  explicit StandIns(DeviceMemory& memory) : memory_(memory) {}

  // Arguments that are the same memory share one.
  MemoryHandle block_for(const KernelArgument& argument, bool written) {
    const Address address = address_of(argument.memory);
    if (address.offset == 0) return address.block;
    auto entry = std::ranges::find_if(
        entries_, [&](const Entry& other) { return is_same_memory(other.original, argument); });
    if (entry == entries_.end()) {
      entry = entries_.insert(entry, {argument, memory_.allocate_unguarded(argument.bytes)});
      memory_.copy({entry->copy.get()}, argument.memory, argument.bytes);
    }
    entry->written = entry->written || written;
    return address_of({entry->copy.get()}).block;
  }

  void write_back() const {
    for (const auto& [original, copy, written] : entries_) {
      if (written) memory_.copy(original.memory, {copy.get()}, original.bytes);
    }
  }

 private:
  struct Entry {
    KernelArgument original;
    BufferPtr copy;
    bool written = false;
  };

  DeviceMemory& memory_;
  std::vector<Entry> entries_;
};

// Writing one argument's copy back would undo what the kernel wrote through another.
void check_overlaps(std::span<const KernelParameter> parameters,
                    std::span<const KernelArgument> arguments) {
  const auto is_written = [&](std::size_t i) {
    return parameters[i].kind == KernelParameter::Kind::pointer;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (!is_written(i) || !is_written(j) || is_same_memory(arguments[i], arguments[j])) continue;
      const Address a = address_of(arguments[i].memory);
      const Address b = address_of(arguments[j].memory);
      if (a.block == b.block && a.offset + b.offset > 0 &&
          a.offset < b.offset + arguments[j].bytes && b.offset < a.offset + arguments[i].bytes) {
        fail<ValueError>("arguments ", j, " and ", i, " are different views that overlap, and ",
                         "both may be written. Declare one const, or pass the whole tensor once.");
      }
    }
  }
}

class OpenClKernel final : public UserKernel {
 public:
  OpenClKernel(Owner owner, const OwnedProgram& program, const std::string& name)
      : owner_(owner), kernel_(owner.queue, program, name.c_str()) {}

  void launch(const KernelGrid& grid, std::span<const KernelArgument> arguments) const override {
    const FoundDevice& device = owner_.queue.device;
    check_grid(grid, {.groups = {kMaxGroups, kMaxGroups, kMaxGroups},
                      .group_axes = device.limits.group_axes,
                      .group_size = kernel_.max_group_size()});
    if (kernel_.local_bytes() > device.limits.local_bytes) {
      fail<ValueError>("it needs ", kernel_.local_bytes(), " bytes of local memory, and ",
                       device.hardware.device, " has ", device.limits.local_bytes, ".");
    }
    check_overlaps(parameters, arguments);
    StandIns stand_ins(owner_.memory);
    std::vector<MemoryHandle> blocks(arguments.size());
    std::vector<Kernel::Bytes> values;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const KernelParameter::Kind kind = parameters[i].kind;
      if (kind == KernelParameter::Kind::value) {
        values.push_back(bytes_of(arguments[i].value).first(arguments[i].bytes));
      } else {
        blocks[i] = stand_ins.block_for(arguments[i], kind == KernelParameter::Kind::pointer);
        values.push_back(bytes_of(blocks[i]));
      }
    }
    queue_launch(grid, values);
    stand_ins.write_back();
    ++owner_.counters.launches;
  }

 private:
  static constexpr std::int64_t kMaxGroups = (std::int64_t{1} << 31) - 1;

  void queue_launch(const KernelGrid& grid, std::span<const Kernel::Bytes> values) const {
    std::vector<Size> threads;
    std::vector<Size> group_size;
    for (int axis = 0; axis < grid.rank; ++axis) {
      threads.push_back(grid.groups[axis] * grid.group_size[axis]);
      group_size.push_back(grid.group_size[axis]);
    }
    const Status status = kernel_.launch(threads, group_size, values);
    if (status == kInvalidGroupSize || status == kInvalidItemSize) {
      fail<ValueError>("group_size is not the one that the kernel requires.");
    }
    check(status, "launch a kernel");
  }

  Owner owner_;
  Kernel kernel_;
};

class OpenClModule final : public UserModule {
 public:
  OpenClModule(Owner owner, const std::string& source) : owner_(owner) {
    const Build build(owner.queue, source, "-cl-kernel-arg-info");
    if (std::optional<std::string> note = build.find_note()) {
      signatures_ = *std::move(note);
      program_ = build.from_disk();
    }
    if (program_) return;
    program_ = build.from_source(owner.counters);
    signatures_ = signatures_of(owner.queue, program_);
    build.keep_note(signatures_);
  }

  std::shared_ptr<const UserKernel> kernel(const std::string& name) const override {
    std::istringstream lines(signatures_);
    for (std::string line; getline(lines, line);) {
      if (line.substr(0, line.find('(')) != name) continue;
      auto found = std::make_shared<OpenClKernel>(owner_, program_, name);
      const std::size_t start = name.size() + 1;
      found->parameters = parse_parameters(line.substr(start, line.size() - start - 1));
      return found;
    }
    return nullptr;
  }

 private:
  Owner owner_;
  OwnedProgram program_;
  std::string signatures_;
};

}  // namespace

std::unique_ptr<const UserModule> compile_user_module(const Queue& queue, DeviceMemory& memory,
                                                      Counters& counters,
                                                      const std::string& source) {
  return std::make_unique<OpenClModule>(Owner{queue, memory, counters}, source);
}

}  // namespace serrate::detail::opencl_engine
