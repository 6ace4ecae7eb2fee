// Finds the chains in a list of calls. Elementwise calls keep their order, and so their scratch
// slots stay valid.
#include "cpu/segment/chains.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::size_t kLeastSteps = 4;

static_assert(kMaxReductions <= kMaxChainSums);

class Chainer {
 public:
  Chainer(const SegmentLaunch& launch, const KernelCalls& calls) : launch_(launch), calls_(calls) {}

  std::vector<Stage> finish() && {
    for (const KernelCall& call : calls_) {
      if (const auto codes = codes_of(call)) {
        link(call, *codes);
      } else if (can_skip(call)) {
        skipped_[call.value] = &call;
      } else if (!chained_sums_.contains(&call)) {
        if (!stages_.back().chain.empty() && !only_points(call)) {
          stages_.emplace_back();
          held_ = -1;
        }
        stages_.back().calls.push_back(call);
        for (const int arg : call.args) read_.insert(arg);
      }
    }
    for (Stage& stage : stages_) {
      std::erase_if(stage.chain, [this](const Link& each) {
        return each.code == ChainStep::kStore && !each.call->cached &&
               !read_.contains(each.call->value);
      });
    }
    // A call's own loop is faster than a short chain.
    const auto steps = [](const Stage& stage) { return stage.chain.size(); };
    std::vector<Link>& longest = std::ranges::max_element(stages_, {}, steps)->chain;
    if (longest.size() < kLeastSteps) return {Stage{calls_}};
    for (const KernelCall& call : calls_) {
      if (only_points(call) && call.size == sizeof(float)) {
        longest.push_back({.code = ChainStep::kPrefetch, .call = &call});
      }
    }
    return std::move(stages_);
  }

 private:
  // An op's step if the block holds its first argument, and if it holds the second.
  using Codes = std::pair<ChainStep::Code, ChainStep::Code>;

  std::optional<Codes> codes_of(const KernelCall& call) const {
    if (call.action != Action::apply || call.level != Level::row) return {};
    const Instruction& instruction = launch_.program.instructions[call.value];
    if (instruction.type != DType::float32) return {};
    switch (instruction.op) {
      case Op::add: return Codes{ChainStep::kAdd, ChainStep::kAdd};
      case Op::subtract: return Codes{ChainStep::kSubtract, ChainStep::kSubtractFrom};
      case Op::multiply: return Codes{ChainStep::kMultiply, ChainStep::kMultiply};
      case Op::square: return Codes{ChainStep::kSquare, ChainStep::kSquare};
      case Op::multiply_cotangent:
        return Codes{ChainStep::kScaleCotangent, ChainStep::kScaleByCotangent};
      default: return {};
    }
  }

  // The operand that a call loads, if that is contiguous and needs no conversion.
  const SegmentOperand* plain_input(const KernelCall& call) const {
    if (call.action != Action::load || call.convert != nullptr) return nullptr;
    const SegmentOperand& input = launch_.inputs[call.slot];
    return input.is_gathered() || input.strides || !input.has_columns ? nullptr : &input;
  }

  // Whether it writes no scratch slot, and so may run ahead of the chain that it interrupts.
  bool only_points(const KernelCall& call) const {
    const SegmentOperand* input = plain_input(call);
    return input != nullptr && input->along == Along::row;
  }

  // Whether it only repeats elements, and only for chains.
  bool can_skip(const KernelCall& call) const {
    const bool repeats = call.action == Action::broadcast_rows ||
                         (plain_input(call) != nullptr && !only_points(call));
    if (!repeats) return false;
    const auto reads = [&call](const KernelCall& other) {
      return std::ranges::count(other.args, call.value) > 0;
    };
    return std::ranges::any_of(calls_, reads) &&
           std::ranges::all_of(calls_, [&](const KernelCall& other) {
             return !reads(other) || codes_of(other).has_value();
           });
  }

  void read(ChainStep::Code code, int value) {
    const auto found = skipped_.find(value);
    stages_.back().chain.push_back(
        {code, value, found != skipped_.end() ? found->second : nullptr});
    read_.insert(value);
  }

  void link(const KernelCall& call, Codes codes) {
    std::vector<Link>& chain = stages_.back().chain;
    const int first = call.args[0];
    const int second = call.args[1];
    if (held_ >= 0 && held_ == second) {
      read(codes.second, first);
    } else {
      if (held_ != first) read(ChainStep::kLoad, first);
      second >= 0 ? read(codes.first, second) : chain.push_back({codes.first});
    }
    held_ = call.value;
    chain.push_back({.code = ChainStep::kStore, .call = &call});

    // A sum may move up to here, since no other value shares its slot.
    const FoldKernels* sum =
        &kernels().reduce[static_cast<int>(Reducer::sum)][static_cast<int>(DType::float32)];
    for (const KernelCall& other : calls_) {
      if (other.reduce != sum || other.args[0] != call.value) continue;
      const bool is_whole = other.action == Action::reduce;
      chain.push_back(
          {.code = is_whole ? ChainStep::kSum : ChainStep::kAccumulate, .call = &other});
      chained_sums_.insert(&other);
    }
  }

  const SegmentLaunch& launch_;
  const KernelCalls& calls_;
  std::vector<Stage> stages_{1};
  std::map<int, const KernelCall*> skipped_;  // By their values.
  std::set<const KernelCall*> chained_sums_;
  std::set<int> read_;  // The values that something reads from memory.
  int held_ = -1;       // The value that the block holds.
};

}  // namespace

bool suits_chains(const SegmentLaunch& launch) {
  constexpr std::int64_t kLeastElements = 8 * kTileElements;  // To repay the search for them.
  return launch.segments == nullptr && launch.width == 1 && launch.total() >= kLeastElements &&
         launch.length % kernels().chain.block == 0;
}

std::vector<Stage> stages_of(const SegmentLaunch& launch, const KernelCalls& calls) {
  return Chainer(launch, calls).finish();
}

}  // namespace serrate::detail::cpu
