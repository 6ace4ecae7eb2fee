// Lowers a Program to a Plan: selects a kernel for each instruction, inserts conversions and
// broadcasts, and allocates scratch slots.
#include "cpu/interpreter/plan.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/message.hpp"
#include "cpu/interpreter/combine.hpp"
#include "cpu/interpreter/narrow_lanes.hpp"
#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr int index(auto enumerator) { return static_cast<int>(enumerator); }

// Value i is the result of instruction i. Inserted conversions and broadcasts get the numbers after
// those.
class Planner {
 public:
  explicit Planner(const Program& program) : program_(program) {
    plan_->value_count = static_cast<int>(program.instructions.size());
  }

  std::unique_ptr<Plan> finish() && {
    lower_all(program_.uniform, plan_->uniform);
    lower_all(program_.before, plan_->before);
    plan_->whole = plan_->before;
    std::vector<bool> computed(program_.instructions.size());
    for (const Pass& pass : program_.passes) {
      LongPass& long_pass = plan_->passes.emplace_back();
      lower_for_whole_segments(pass, computed, long_pass.reductions);
      lower_all(pass.after, long_pass.after);
      append(plan_->whole, long_pass.after);
    }
    for (int slot = 0; slot < std::ssize(program_.stores); ++slot) {
      if (program_.stores[slot].level != Level::row) lower_store(slot, plan_->finish);
    }
    append(plan_->whole, plan_->finish);
    write_outputs_directly(plan_->whole);
    plan_->only_reduces = std::ranges::all_of(plan_->whole, [](const KernelCall& call) {
      return call.level != Level::row || (call.action == Action::load && call.convert == nullptr);
    });
    for (const KernelCall& call : plan_->whole) {
      if (call.level == Level::row) plan_->widest = std::max(plan_->widest, call.size);
    }

    // Only one list of row-level calls runs at a time, so all of them share the same scratch slots.
    const std::int64_t first_shared = plan_->scratch_bytes;
    assign_scratch_slots(plan_->whole, first_shared);
    for (std::size_t i = 0; i < program_.passes.size(); ++i) {
      lower_for_long_segment(program_.passes[i], plan_->passes[i], first_shared);
    }
    plan_pass_cache(program_, *plan_);
    plan_weighted_sum();
    return std::move(plan_);
  }

 private:
  void plan_weighted_sum() {
    if (program_.passes.size() != 1) return;
    const Pass& pass = program_.passes[0];
    if (pass.rows.size() != 3 || pass.reductions.size() != 1 || !pass.stores.empty()) return;
    const Instruction& sum = program_.instructions[pass.reductions[0]];
    const Instruction& product = program_.instructions[sum.args[0]];
    if (sum.reducer != Reducer::sum || !is_float(sum.type) || product.kind != Kind::apply ||
        (product.op != Op::multiply && product.op != Op::multiply_cotangent)) {
      return;
    }
    plan_->first_is_cotangent = product.op == Op::multiply_cotangent;
    for (int i = 0; i < 2; ++i) {
      const Instruction& factor = program_.instructions[product.args[i]];
      if (factor.kind != Kind::load || factor.storage != factor.type) return;
      plan_->factors[i] = factor.slot;
    }
    auto weighted = std::make_shared<Plan>(*plan_);
    weighted->only_reduces = true;
    for (KernelCalls* calls : {&weighted->whole, &weighted->passes[0].tile}) {
      std::erase_if(*calls, [](const KernelCall& call) { return call.level == Level::row; });
      for (KernelCall& call : *calls) {
        if (call.reduce != nullptr) call.weighted = &kernels_.weighted[index(sum.type)];
      }
    }
    plan_->weighted = std::move(weighted);
  }

  static void append(KernelCalls& calls, const KernelCalls& more) {
    calls.insert(calls.end(), more.begin(), more.end());
  }

  // A uniform or segment-level value outlives the tile, so its scratch slot is never reused.
  int emit(KernelCall call, KernelCalls& calls) {
    if (call.value < 0) call.value = plan_->value_count++;
    if (call.level != Level::row) {
      call.scratch_offset = plan_->scratch_bytes;
      plan_->scratch_bytes +=
          call.level == Level::uniform ? 8 * kUniformElements : kScratchSlotBytes;
    }
    calls.push_back(call);
    return call.value;
  }

  // Broadcasts an instruction's value to `level`, unless it is there already.
  int array_of(int value, Level level, KernelCalls& calls) {
    const Instruction& source = program_.instructions[value];
    if (source.level == level) return value;
    const Action action = source.level == Level::uniform ? Action::fill : Action::broadcast_rows;
    const auto made = std::ranges::find_if(calls, [&](const KernelCall& call) {
      return call.action == action && call.level == level && call.args[0] == value;
    });
    if (made != calls.end()) return made->value;
    return emit({action, level, size_of(source.type), -1, {value, -1, -1}}, calls);
  }

  KernelCall conversion(int value, Level level, DType from, DType to) const {
    return {.action = Action::convert,
            .level = level,
            .size = size_of(to),
            .args = {value, -1, -1},
            .convert = kernels_.convert[index(from)][index(to)]};
  }

  // Emits the conversion to the storage dtype, and returns the call that converts back.
  KernelCall lower_narrow(const Instruction& instruction, KernelCalls& calls) {
    const Level level = instruction.level;
    int value = instruction.args[0];
    if (program_.instructions[value].type == DType::float64) {
      KernelCall to_odd = conversion(value, level, DType::float64, DType::float32);
      to_odd.convert = kernels_.round_to_odd;
      value = emit(to_odd, calls);
    }
    value = emit(conversion(value, level, instruction.type, instruction.storage), calls);
    return conversion(value, level, instruction.storage, instruction.type);
  }

  KernelCall lower_apply(const Instruction& instruction, KernelCalls& calls) {
    const OpInfo& op = info(instruction.op);
    const DType type = program_.instructions[instruction.args[op.arity - 1]].type;
    const ApplyKernel kernel = apply_kernel(program_, instruction, type);
    if (kernel == nullptr) fail<TypeError>(op.name, ": not defined for ", type);
    return {.action = Action::apply, .args = operands_of(instruction, calls), .apply = kernel};
  }

  // The arguments as arrays, except for uniform ones.
  std::array<int, 3> operands_of(const Instruction& instruction, KernelCalls& calls) {
    std::array<int, 3> args = instruction.args;
    for (int& arg : args) {
      if (arg >= 0 && program_.instructions[arg].level != Level::uniform) {
        arg = array_of(arg, instruction.level, calls);
      }
    }
    return args;
  }

  KernelCall lower_lookup(const Instruction& instruction, KernelCalls& calls) {
    KernelCall call{.action = Action::lookup,
                    .level = instruction.level,
                    .size = size_of(instruction.storage),
                    .args = operands_of(instruction, calls),
                    .slot = instruction.slot};
    if (instruction.storage == instruction.type) return call;
    return conversion(emit(call, calls), call.level, instruction.storage, instruction.type);
  }

  KernelCall lower_scan(const Instruction& instruction, KernelCalls& calls) {
    KernelCall call{.action = Action::scan,
                    .args = operands_of(instruction, calls),
                    .bits = instruction.bits,
                    .scan = &kernels_.scan[index(instruction.op)][index(instruction.type)]};
    call.args[0] = array_of(instruction.args[0], Level::row, calls);
    return call;
  }

  KernelCall lower_reduce(const Instruction& instruction, KernelCalls& calls) {
    const int arg = instruction.args[0];
    const int reducer = index(instruction.reducer);
    const int type = index(program_.instructions[arg].type);
    KernelCall call{.action = Action::reduce, .args = {array_of(arg, Level::row, calls), -1, -1}};
    const bool has_narrow_rows = is_narrow(program_.instructions[arg].type);
    if (has_narrow_rows) call.narrow = &kernels_.reduce[reducer][type];
    if (info(instruction.reducer).fold) {
      call.reduce = &kernels_.reduce[reducer][has_narrow_rows ? index(instruction.type) : type];
    } else {
      call.stateful = &kernels_.stateful[reducer][type];
    }
    return call;
  }

  // Returns the call that gives an instruction's result, after emitting any that it depends on.
  KernelCall last_call(const Instruction& instruction, KernelCalls& calls) {
    const int arg = instruction.args[0];
    const DType type = instruction.type;
    switch (instruction.kind) {
      case Kind::load: {
        const DType storage = instruction.storage;
        const auto widen =
            storage == type ? nullptr : kernels_.convert[index(storage)][index(type)];
        return {.action = Action::load, .slot = instruction.slot, .convert = widen};
      }
      case Kind::scalar: return {.action = Action::scalar, .slot = instruction.slot};
      case Kind::literal: return {.action = Action::literal, .bits = instruction.bits};
      case Kind::position: return {.action = Action::position};
      case Kind::length: return {.action = Action::length};
      case Kind::segment: return {.action = Action::segment};
      case Kind::apply: return lower_apply(instruction, calls);
      case Kind::cast:
        return conversion(arg, instruction.level, program_.instructions[arg].type, type);
      case Kind::narrow: return lower_narrow(instruction, calls);
      case Kind::scan: return lower_scan(instruction, calls);
      case Kind::lookup: return lower_lookup(instruction, calls);
      case Kind::check:
        return {.action = Action::check,
                .args = operands_of(instruction, calls),
                .bits = instruction.bits};
      case Kind::reduce: break;
    }
    return lower_reduce(instruction, calls);
  }

  void lower(int value, KernelCalls& calls) {
    const Instruction& instruction = program_.instructions[value];
    KernelCall call = last_call(instruction, calls);
    call.level = instruction.level;
    call.size = size_of(instruction.type);
    call.value = value;
    emit(call, calls);
  }

  void lower_all(const std::vector<int>& values, KernelCalls& calls) {
    for (const int value : values) lower(value, calls);
  }

  void lower_store(int slot, KernelCalls& calls) {
    const auto [stored, storage, level] = program_.stores[slot];
    const DType type =
        is_narrow(program_.instructions[stored].type) ? storage : compute_type(storage);
    int value = array_of(stored, level, calls);
    if (storage != type) value = emit(conversion(value, level, type, storage), calls);
    calls.push_back({Action::store, level, size_of(storage), -1, {value, -1, -1}, slot});
  }

  // With whole segments every pass sees the same tile, so no value is computed twice.
  void lower_for_whole_segments(const Pass& pass, std::vector<bool>& computed,
                                std::vector<LongReduction>& reductions) {
    for (const int value : pass.rows) {
      if (!computed[value]) lower(value, plan_->whole);
      computed[value] = true;
    }
    for (const int value : pass.reductions) {
      lower(value, plan_->whole);
      reductions.push_back({plan_->whole.back()});
    }
    for (const int slot : pass.stores) lower_store(slot, plan_->whole);
  }

  void lower_for_long_segment(const Pass& pass, LongPass& lowered, std::int64_t next_offset) {
    const auto take_slot = [&next_offset] {
      return std::exchange(next_offset, next_offset + kScratchSlotBytes);
    };
    KernelCalls calls;
    lower_all(pass.rows, calls);
    for (LongReduction& reduction : lowered.reductions) {
      KernelCall call = reduction.result;
      call.action = Action::accumulate;
      call.args[0] = array_of(program_.instructions[call.value].args[0], Level::row, calls);
      call.value = -1;
      call.scratch_offset = reduction.totals = take_slot();
      if (call.stateful != nullptr) take_slot();  // A state needs two slots.
      calls.push_back(call);
    }
    for (const int slot : pass.stores) lower_store(slot, calls);

    for (KernelCall& call : calls) {
      const bool invariant = call.action == Action::broadcast_rows || call.action == Action::fill;
      if (invariant) call.scratch_offset = take_slot();
      call.as_operand = call.action == Action::broadcast_rows && only_applied(call.value, calls);
      (invariant ? lowered.prepare : lowered.tile).push_back(call);
    }
    write_outputs_directly(lowered.tile);
    assign_scratch_slots(lowered.tile, next_offset);
    lowered.has_64_bit_rows = std::ranges::any_of(lowered.tile, [](const KernelCall& call) {
      return call.level == Level::row && call.size == 8;
    });
  }

  static bool only_applied(int value, const KernelCalls& calls) {
    return std::ranges::all_of(calls, [value](const KernelCall& call) {
      return call.action == Action::apply || std::ranges::count(call.args, value) == 0;
    });
  }

  // Lets the call that computes a stored value write straight to the output, unless its kernel
  // overruns.
  static void write_outputs_directly(KernelCalls& calls) {
    for (const KernelCall& store : calls) {
      if (store.action != Action::store) continue;
      const auto source = std::ranges::find(calls, store.args[0], &KernelCall::value);
      if (source == calls.end()) continue;
      constexpr std::array kExact = {Action::apply,  Action::convert, Action::check,
                                     Action::lookup, Action::reduce,  Action::scan};
      if (std::ranges::count(kExact, source->action) > 0) source->output = store.slot;
    }
  }

  // Linear-scan allocation. Each row-level value takes the slot freed last, which is the likeliest
  // to be in L1.
  void assign_scratch_slots(KernelCalls& calls, std::int64_t next_offset) {
    std::vector<const KernelCall*> last_reader(plan_->value_count);
    for (const KernelCall& call : calls) {
      for (const int arg : call.args) {
        if (arg >= 0) last_reader[arg] = &call;
      }
    }
    std::map<int, const KernelCall*> live;
    std::vector<std::int64_t> free_slots;
    const auto release = [&](const KernelCall& reader, bool only_same_size) {
      for (const int arg : reader.args) {
        const auto found = live.find(arg);
        if (found == live.end() || last_reader[arg] != &reader) continue;
        if (only_same_size && found->second->size != reader.size) continue;
        free_slots.push_back(found->second->scratch_offset);
        live.erase(found);
      }
    };
    for (KernelCall& call : calls) {
      if (call.action == Action::apply) release(call, true);  // It can work in place.
      if (call.level == Level::row && call.value >= 0) {
        if (free_slots.empty())
          free_slots.push_back(std::exchange(next_offset, next_offset + kScratchSlotBytes));
        call.scratch_offset = free_slots.back();
        free_slots.pop_back();
        live[call.value] = &call;
      }
      release(call, false);
    }
    plan_->scratch_bytes = std::max(plan_->scratch_bytes, next_offset);
  }

  const Program& program_;
  const Kernels& kernels_ = kernels();
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
};

std::unique_ptr<Plan> plan_with_alternatives(const Program& program) {
  std::unique_ptr<Plan> plan = Planner(program).finish();
  plan->combined = with_combined_loops(program, *plan);
  if (const auto narrow = with_narrow_lanes(program)) plan->narrow = Planner(*narrow).finish();
  return plan;
}

}  // namespace

ApplyKernel apply_kernel(const Program& program, const Instruction& instruction, DType lanes) {
  const ApplyKernel special = kernels().by_uniform[index(instruction.op)][index(lanes)];
  if (special != nullptr && instruction.level != Level::uniform &&
      program.instructions[instruction.args[1]].level == Level::uniform) {
    return special;
  }
  return kernels().apply[index(instruction.op)][index(lanes)];
}

const Plan& plan_of(const Program& program) {
  const Derived* plan = program.cpu_plan.get();
  if (plan == nullptr) plan = program.cpu_plan.set(plan_with_alternatives(program));
  return static_cast<const Plan&>(*plan);
}

}  // namespace serrate::detail::cpu
