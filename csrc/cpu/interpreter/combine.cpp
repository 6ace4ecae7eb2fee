// Finds the combined loops in a list of calls. Only consecutive calls are combined, so their
// scratch slots stay valid.
#include "cpu/interpreter/combine.hpp"

#include <algorithm>
#include <utility>

#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

class Combiner {
 public:
  // The broadcasts that `calls` read are in `prepare`, which may be the same list.
  // `halves` counts the cheap loops that prefetch, over all passes.
  Combiner(const Program& program, KernelCalls& prepare, KernelCalls& calls, int& halves)
      : program_(program), prepare_(prepare), calls_(calls), halves_(halves) {}

  // Returns whether it found any.
  bool run() {
    bool found = false;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      found |= combine_from(i);
      combine_plain_sum(i);
    }
    std::vector<int> unread;
    for (const KernelCall& call : prepare_) {
      if (call.action == Action::broadcast_rows && readers(call.value) == 0) {
        unread.push_back(call.value);
      }
    }
    std::erase_if(prepare_, [&](const KernelCall& call) {
      return std::ranges::count(unread, call.value) > 0;
    });
    return found;
  }

 private:
  std::ptrdiff_t readers(int value) const {
    return std::ranges::count_if(calls_, [value](const KernelCall& call) {
      return std::ranges::count(call.args, value) > 0;
    });
  }

  bool applies_to_rows(std::size_t i) const {
    return i < calls_.size() && calls_[i].action == Action::apply && calls_[i].level == Level::row;
  }

  // The segment-level value that `value` repeats, or -1.
  int repeated_by(int value) const {
    const auto found = std::ranges::find(prepare_, value, &KernelCall::value);
    return found != prepare_.end() && found->action == Action::broadcast_rows ? found->args[0] : -1;
  }

  bool is_sum_of(std::size_t i, int value, DType type) const {
    const FoldKernels& sum =
        kernels().reduce[static_cast<int>(Reducer::sum)][static_cast<int>(type)];
    return i < calls_.size() && calls_[i].reduce == &sum && calls_[i].args[0] == value;
  }

  // The input that a value is loaded from as it is, or -1.
  int input_of(int value) const {
    const auto source = std::ranges::find(calls_, value, &KernelCall::value);
    const bool is_plain =
        source != calls_.end() && source->action == Action::load && source->convert == nullptr;
    return is_plain ? source->slot : -1;
  }

  // A sum of an input has nothing to combine, but as such a loop it does its half of the
  // prefetching.
  void combine_plain_sum(std::size_t i) {
    const int rows = calls_[i].args[0];
    if (calls_[i].reduce == nullptr || input_of(rows) < 0) return;
    const DType type = program_.instructions[rows].type;
    const CombinedKernel kernel = kernels().combined(Op::positive, Op::positive, type);
    if (kernel == nullptr || !is_sum_of(i, rows, type)) return;
    const Combination sum = {
        .kernel = kernel, .input = input_of(rows), .half = halves_++ % 2, .sum = calls_[i]};
    calls_[i] = {.action = Action::combined,
                 .level = Level::row,
                 .size = size_of(type),
                 .args = {rows, -1, -1},
                 .combination = std::make_shared<const Combination>(sum)};
  }

  bool combine_from(std::size_t first) {
    if (!applies_to_rows(first)) return false;
    const Instruction& instruction = program_.instructions[calls_[first].value];
    const auto loop = [&](Op binary, Op unary) {
      return kernels().combined(binary, unary, instruction.type);
    };
    std::array<int, 3> args = calls_[first].args;
    std::size_t last = first;
    Combination combination;
    if (args[1] < 0) {
      if (!is_sum_of(first + 1, calls_[first].value, instruction.type)) return false;
      combination.kernel = loop(Op::positive, instruction.op);
    } else {
      if (instruction.op == Op::multiply && repeated_by(args[0]) >= 0) std::swap(args[0], args[1]);
      args[1] = repeated_by(args[1]);
      if (args[1] < 0) return false;
      if (applies_to_rows(first + 1) && calls_[first + 1].args[0] == calls_[first].value &&
          readers(calls_[first].value) == 1 && !calls_[first].cached) {
        combination.kernel =
            loop(instruction.op, program_.instructions[calls_[first + 1].value].op);
      }
      if (combination.kernel != nullptr) {
        ++last;
      } else {
        combination.kernel = loop(instruction.op, Op::positive);
      }
    }
    if (combination.kernel == nullptr) return false;

    KernelCall call = calls_[last];
    if (is_sum_of(last + 1, call.value, instruction.type)) combination.sum = calls_[++last];
    const std::ptrdiff_t others = readers(call.value) - (combination.sum ? 1 : 0);
    combination.keeps_results = others > 0 || call.cached || !combination.sum;
    combination.is_only_stored = others == 1 && call.output >= 0 && !call.cached;
    combination.input = input_of(args[0]);
    const OpInfo& last_op = info(program_.instructions[call.value].op);
    const bool is_costly = last_op.arity == 1 && last_op.rule == Rule::real;
    if (combination.input >= 0 && !is_costly) combination.half = halves_++ % 2;
    call.action = Action::combined;
    call.args = args;
    call.combination = std::make_shared<const Combination>(std::move(combination));
    calls_[first] = call;
    const auto position = [this](std::size_t i) { return calls_.begin() + std::ptrdiff_t(i); };
    calls_.erase(position(first + 1), position(last + 1));
    return true;
  }

  const Program& program_;
  KernelCalls& prepare_;
  KernelCalls& calls_;
  int& halves_;
};

}  // namespace

std::shared_ptr<const Plan> with_combined_loops(const Program& program, const Plan& plan) {
  if (program.scan >= 0) return nullptr;
  KernelCalls whole = plan.whole;
  int halves = 0;
  if (!Combiner(program, whole, whole, halves).run()) return nullptr;
  auto combined = std::make_shared<Plan>(plan);
  combined->separate = std::exchange(combined->whole, std::move(whole));
  for (std::vector<LongPass>* passes : {&combined->passes, &combined->caching_passes}) {
    halves = 0;
    for (LongPass& pass : *passes) Combiner(program, pass.prepare, pass.tile, halves).run();
  }
  return combined;
}

}  // namespace serrate::detail::cpu
