#include "cpu/interpreter/plan.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/message.hpp"
#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr int index(auto enumerator) { return static_cast<int>(enumerator); }

// Values are numbered like the instructions. Conversions and spreads add more behind them.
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
    offer_outputs(plan_->whole);
    plan_->only_reduces = std::ranges::all_of(plan_->whole, [](const Step& step) {
      return step.level != Level::row || (step.action == Action::load && step.convert == nullptr);
    });

    // Only one list of row-level steps runs at a time, so all use the same homes.
    const std::int64_t first_shared = plan_->home_bytes;
    share_homes(plan_->whole, first_shared);
    for (std::size_t i = 0; i < program_.passes.size(); ++i) {
      lower_for_long_segment(program_.passes[i], plan_->passes[i], first_shared);
    }
    offer_keeping(program_, *plan_);
    offer_weighted_sum();
    return std::move(plan_);
  }

 private:
  void offer_weighted_sum() {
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
    for (Steps* steps : {&weighted->whole, &weighted->passes[0].tile}) {
      std::erase_if(*steps, [](const Step& step) { return step.level == Level::row; });
      for (Step& step : *steps) {
        if (step.reduce != nullptr) step.weighted = &kernels_.weighted[index(sum.type)];
      }
    }
    plan_->weighted = std::move(weighted);
  }

  static void append(Steps& steps, const Steps& more) {
    steps.insert(steps.end(), more.begin(), more.end());
  }

  // A value above the row level outlives its tile, so it gets a home of its own at once.
  int emit(Step step, Steps& steps) {
    if (step.value < 0) step.value = plan_->value_count++;
    if (step.level != Level::row) {
      step.home = plan_->home_bytes;
      plan_->home_bytes += step.level == Level::uniform ? 8 * kUniformElements : kHomeBytes;
    }
    steps.push_back(step);
    return step.value;
  }

  // An instruction's value as an array with an element for each one of `level`.
  int array_of(int value, Level level, Steps& steps) {
    const Instruction& source = program_.instructions[value];
    if (source.level == level) return value;
    const Action action = source.level == Level::uniform ? Action::fill : Action::spread;
    const auto made = std::ranges::find_if(steps, [&](const Step& step) {
      return step.action == action && step.level == level && step.args[0] == value;
    });
    if (made != steps.end()) return made->value;
    return emit({action, level, size_of(source.type), -1, {value, -1, -1}}, steps);
  }

  Step conversion(int value, Level level, DType from, DType to) const {
    return {.action = Action::convert,
            .level = level,
            .size = size_of(to),
            .args = {value, -1, -1},
            .convert = kernels_.convert[index(from)][index(to)]};
  }

  // Converts to the storage dtype, and returns the step that converts back.
  Step lower_narrow(const Instruction& instruction, Steps& steps) {
    const Level level = instruction.level;
    int value = instruction.args[0];
    if (program_.instructions[value].type == DType::float64) {
      Step to_odd = conversion(value, level, DType::float64, DType::float32);
      to_odd.convert = kernels_.round_to_odd;
      value = emit(to_odd, steps);
    }
    value = emit(conversion(value, level, instruction.type, instruction.storage), steps);
    return conversion(value, level, instruction.storage, instruction.type);
  }

  Step lower_apply(const Instruction& instruction, Steps& steps) {
    const OpInfo& op = info(instruction.op);
    const DType type = program_.instructions[instruction.args[op.arity - 1]].type;
    const ApplyKernel kernel = kernels_.apply[index(instruction.op)][index(type)];
    if (kernel == nullptr) fail<TypeError>(op.name, ": not defined for ", type);
    return {.action = Action::apply, .args = operands_of(instruction, steps), .apply = kernel};
  }

  // The arguments as arrays, except for uniform ones.
  std::array<int, 3> operands_of(const Instruction& instruction, Steps& steps) {
    std::array<int, 3> args = instruction.args;
    for (int& arg : args) {
      if (arg >= 0 && program_.instructions[arg].level != Level::uniform) {
        arg = array_of(arg, instruction.level, steps);
      }
    }
    return args;
  }

  Step lower_lookup(const Instruction& instruction, Steps& steps) {
    const Step step{.action = Action::lookup,
                    .level = instruction.level,
                    .size = size_of(instruction.storage),
                    .args = operands_of(instruction, steps),
                    .slot = instruction.slot};
    if (instruction.storage == instruction.type) return step;
    return conversion(emit(step, steps), step.level, instruction.storage, instruction.type);
  }

  Step lower_scan(const Instruction& instruction, Steps& steps) {
    Step step{.action = Action::scan,
              .args = operands_of(instruction, steps),
              .bits = instruction.bits,
              .scan = &kernels_.scan[index(instruction.op)][index(instruction.type)]};
    step.args[0] = array_of(instruction.args[0], Level::row, steps);
    return step;
  }

  Step lower_reduce(const Instruction& instruction, Steps& steps) {
    const int arg = instruction.args[0];
    const int reducer = index(instruction.reducer);
    const int type = index(program_.instructions[arg].type);
    Step step{.action = Action::reduce, .args = {array_of(arg, Level::row, steps), -1, -1}};
    if (info(instruction.reducer).fold) {
      step.reduce = &kernels_.reduce[reducer][type];
    } else {
      step.stateful = &kernels_.stateful[reducer][type];
    }
    return step;
  }

  // The last step of an instruction, after emitting any that come before it.
  Step last_step(const Instruction& instruction, Steps& steps) {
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
      case Kind::apply: return lower_apply(instruction, steps);
      case Kind::cast:
        return conversion(arg, instruction.level, program_.instructions[arg].type, type);
      case Kind::narrow: return lower_narrow(instruction, steps);
      case Kind::scan: return lower_scan(instruction, steps);
      case Kind::lookup: return lower_lookup(instruction, steps);
      case Kind::check:
        return {.action = Action::check,
                .args = operands_of(instruction, steps),
                .bits = instruction.bits};
      case Kind::reduce: break;
    }
    return lower_reduce(instruction, steps);
  }

  void lower(int value, Steps& steps) {
    const Instruction& instruction = program_.instructions[value];
    Step step = last_step(instruction, steps);
    step.level = instruction.level;
    step.size = size_of(instruction.type);
    step.value = value;
    emit(step, steps);
  }

  void lower_all(const std::vector<int>& values, Steps& steps) {
    for (const int value : values) lower(value, steps);
  }

  void lower_store(int slot, Steps& steps) {
    const auto [stored, storage, level] = program_.stores[slot];
    const DType type = compute_type(storage);
    int value = array_of(stored, level, steps);
    if (storage != type) value = emit(conversion(value, level, type, storage), steps);
    steps.push_back({Action::store, level, size_of(storage), -1, {value, -1, -1}, slot});
  }

  // All passes see the same tile, so what one has computed is kept for the next.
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

  void lower_for_long_segment(const Pass& pass, LongPass& lowered, std::int64_t next_home) {
    const auto take_home = [&next_home] {
      return std::exchange(next_home, next_home + kHomeBytes);
    };
    Steps steps;
    lower_all(pass.rows, steps);
    for (LongReduction& reduction : lowered.reductions) {
      Step step = reduction.result;
      step.action = Action::accumulate;
      step.args[0] = array_of(program_.instructions[step.value].args[0], Level::row, steps);
      step.value = -1;
      step.home = reduction.totals = take_home();
      if (step.stateful != nullptr) take_home();  // A state takes two.
      steps.push_back(step);
    }
    for (const int slot : pass.stores) lower_store(slot, steps);

    for (Step& step : steps) {
      const bool invariant = step.action == Action::spread || step.action == Action::fill;
      if (invariant) step.home = take_home();
      step.as_operand = step.action == Action::spread && only_applied(step.value, steps);
      (invariant ? lowered.prepare : lowered.tile).push_back(step);
    }
    offer_outputs(lowered.tile);
    share_homes(lowered.tile, next_home);
    lowered.has_64_bit_rows = std::ranges::any_of(
        lowered.tile, [](const Step& step) { return step.level == Level::row && step.size == 8; });
  }

  static bool only_applied(int value, const Steps& steps) {
    return std::ranges::all_of(steps, [value](const Step& step) {
      return step.action == Action::apply || std::ranges::count(step.args, value) == 0;
    });
  }

  // Lets the step that computes a stored value write it in place, unless that step overruns.
  static void offer_outputs(Steps& steps) {
    for (const Step& store : steps) {
      if (store.action != Action::store) continue;
      const auto source = std::ranges::find(steps, store.args[0], &Step::value);
      if (source == steps.end()) continue;
      constexpr std::array kExact = {Action::apply,  Action::convert, Action::check,
                                     Action::lookup, Action::reduce,  Action::scan};
      if (std::ranges::count(kExact, source->action) > 0) source->output = store.slot;
    }
  }

  // Gives each row-level value the home that was vacated last, which is the warmest.
  void share_homes(Steps& steps, std::int64_t next_home) {
    std::vector<const Step*> last_reader(plan_->value_count);
    for (const Step& step : steps) {
      for (const int arg : step.args) {
        if (arg >= 0) last_reader[arg] = &step;
      }
    }
    std::map<int, const Step*> live;
    std::vector<std::int64_t> vacant;
    const auto vacate = [&](const Step& reader, bool only_same_size) {
      for (const int arg : reader.args) {
        const auto found = live.find(arg);
        if (found == live.end() || last_reader[arg] != &reader) continue;
        if (only_same_size && found->second->size != reader.size) continue;
        vacant.push_back(found->second->home);
        live.erase(found);
      }
    };
    for (Step& step : steps) {
      if (step.action == Action::apply) vacate(step, true);  // It can work in place.
      if (step.level == Level::row && step.value >= 0) {
        if (vacant.empty()) vacant.push_back(std::exchange(next_home, next_home + kHomeBytes));
        step.home = vacant.back();
        vacant.pop_back();
        live[step.value] = &step;
      }
      vacate(step, false);
    }
    plan_->home_bytes = std::max(plan_->home_bytes, next_home);
  }

  const Program& program_;
  const Kernels& kernels_ = kernels();
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
};

}  // namespace

const Plan& plan_of(const Program& program) {
  const Derived* plan = program.cpu_plan.get();
  if (plan == nullptr) plan = program.cpu_plan.set(Planner(program).finish());
  return static_cast<const Plan&>(*plan);
}

}  // namespace serrate::detail::cpu
