// The kernel that runs a chain (segment/chains.hpp): an accumulator machine whose one register is a
// block of vectors. It uses no FMA, and adds in the order of reduce.cpp, so the bits equal those of
// the separate calls.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

using V = Vec<float>;
using enum ChainStep::Code;

constexpr int kVectors = 8;
constexpr int64_t kBlock = kVectors * kLanes<float>;
constexpr int kTotals = 4;  // The vectors that a whole segment is summed in.

consteval int by_segment(ChainStep::Code code) { return code + 1; }

SERRATE_INLINE void each_vector(auto visit) {
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) visit(i, i * kLanes<float>);
}

SERRATE_INLINE float sum_of(const V* totals) {
  V total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
#pragma GCC unroll 4
  for (int lanes = kLanes<float>; lanes > 1; lanes /= 2) {
    total = evens(total, total) + odds(total, total);
  }
  return total[0];
}

// Runs a step on the block that starts `at` elements into a segment.
SERRATE_INLINE void run_step(int code, float* data, int64_t at, V*& totals, V (&block)[kVectors]) {
#define SERRATE_EACH(statement) \
  each_vector([&](int i, [[maybe_unused]] int offset) __attribute__((always_inline)) { statement; })
#define SERRATE_BINARY(code, result)                                                               \
  case code: SERRATE_EACH(const V operand = load(data + at + offset); block[i] = (result)); break; \
  case by_segment(code): {                                                                         \
    const V operand = splat(element_at(data));                                                     \
    SERRATE_EACH(block[i] = (result));                                                             \
    break;                                                                                         \
  }
  switch (code) {
    SERRATE_BINARY(kLoad, operand)
    SERRATE_BINARY(kAdd, block[i] + operand)
    SERRATE_BINARY(kSubtract, block[i] - operand)
    SERRATE_BINARY(kSubtractFrom, operand - block[i])
    SERRATE_BINARY(kMultiply, block[i] * operand)
    SERRATE_BINARY(kScaleCotangent, simd::multiply_cotangent(block[i], operand))
    SERRATE_BINARY(kScaleByCotangent, simd::multiply_cotangent(operand, block[i]))
    case kSquare: SERRATE_EACH(block[i] *= block[i]); break;
    case kStore: SERRATE_EACH(store(data + at + offset, block[i])); break;
    case kSum:
      SERRATE_EACH(totals[i % kTotals] += block[i]);
      totals += kTotals;
      break;
    case kAccumulate:
      data += at & (kMinAccumulators - 1);
      SERRATE_EACH(float* to = data + offset % kMinAccumulators; store(to, load(to) + block[i]));
      break;
    default: __builtin_unreachable();
  }
#undef SERRATE_BINARY
#undef SERRATE_EACH
}

SERRATE_INLINE void prefetch_block(const ChainStep* step, const ChainStep* end, int64_t segment,
                                   int64_t at) {
  for (; step != end; ++step) {
    const std::byte* block = step->data + (segment * step->pitch + at) * sizeof(float);
#pragma GCC unroll 8
    for (int line = 0; line < kVectors * kVectorBytes; line += kLineBytes) {
      __builtin_prefetch(block + line, 0, kIntoL2);
    }
  }
}

SERRATE_INLINE float* data_of(const ChainStep& step, int64_t segment) {
  return as<float>(step.data) + segment * step.pitch;
}

// Runs any chain. Its last steps, from `prefetches` on, only prefetch.
void interpret(ChainStep* steps, const ChainStep* prefetches, const ChainStep* end,
               int64_t segments, int64_t length) {
  const ChainStep* sums[kMaxChainSums];
  int64_t sum_count = 0;
  for (const ChainStep* step = steps; step != prefetches; ++step) {
    if (step->code == kSum) sums[sum_count++] = step;
  }
  V totals[kMaxChainSums * kTotals];
  V block[kVectors] = {};
  for (; segments > 0; --segments) {
    for (int64_t i = 0; i < sum_count; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kTotals; ++j) totals[i * kTotals + j] = V{};
    }
    for (int64_t at = 0; at < length; at += kBlock) {
      V* next_totals = totals;
      for (const ChainStep* step = steps; step != prefetches; ++step) {
        run_step(step->code, as<float>(step->data), at, next_totals, block);
      }
      prefetch_block(prefetches, end, 0, at);
    }
    for (int64_t i = 0; i < sum_count; ++i) {
      *as<float>(sums[i]->data) = sum_of(totals + i * kTotals);
    }
    for (ChainStep* step = steps; step != end; ++step) step->data += step->pitch * sizeof(float);
  }
}

// The same for a chain with these codes, whose addresses and totals can stay in registers.
template <int... kCodes>
void run_as(ChainStep* steps, const ChainStep* prefetches, const ChainStep* end, int64_t segments,
            int64_t length) {
  constexpr int kSums = ((kCodes == kSum ? 1 : 0) + ...);
  for (int64_t segment = 0; segment < segments; ++segment) {
    const ChainStep* step = steps;
    float* const addresses[] = {(static_cast<void>(kCodes), data_of(*step++, segment))...};
    V totals[kSums > 0 ? kSums * kTotals : 1] = {};
    for (int64_t at = 0; at < length; at += kBlock) {
      V block[kVectors] = {};
      float* const* address = addresses;
      V* next_totals = totals;
      (run_step(kCodes, *address++, at, next_totals, block), ...);
      prefetch_block(prefetches, end, segment, at);
    }
    float* const* address = addresses;
    const V* next_totals = totals;
    const auto finish = [&](int code, float* to) __attribute__((always_inline)) {
      if (code != kSum) return;
      *to = sum_of(next_totals);
      next_totals += kTotals;
    };
    (finish(kCodes, *address++), ...);
  }
}

// The codes of a few steps as one number.
constexpr int kMaxKeyedSteps = 12;
constexpr uint64_t with_code(uint64_t key, int code) { return key * 32 + code + 1; }

struct Compiled {
  uint64_t key;
  decltype(&interpret) run;
};

template <int... kCodes>
consteval Compiled compiled() {
  uint64_t key = 0;
  ((key = with_code(key, kCodes)), ...);
  return {key, run_as<kCodes...>};
}

constexpr int kCentre = by_segment(kSubtract);
constexpr int kScale = by_segment(kMultiply);

// Dispatch costs as much as a step's work, so the chains of the norms are compiled whole: each for
// short rows, and for long ones. The first two add a residual, and perhaps a bias.
constexpr Compiled kCompiled[] = {
    compiled<kLoad, kAdd, kStore, kSum>(),
    compiled<kLoad, kAdd, kAdd, kStore, kSum>(),
    compiled<kLoad, kCentre, kStore, kSum, kSquare, kSum>(),
    compiled<kLoad, kCentre, kAccumulate, kSquare, kAccumulate>(),
    compiled<kLoad, kCentre, kScale, kMultiply, kAdd, kStore>(),
    compiled<kLoad, kCentre, kCentre, kScale, kMultiply, kAdd, kStore>(),
    compiled<kLoad, kSquare, kSum>(),
    compiled<kLoad, kSquare, kAccumulate>(),
    compiled<kLoad, kScale, kMultiply, kStore>(),
};

void run_chain(ChainStep* steps, int64_t step_count, int64_t segments, int64_t length) {
  const ChainStep* end = steps + step_count;
  const ChainStep* prefetches = steps;
  uint64_t key = 0;
  for (; prefetches != end && prefetches->code != kPrefetch; ++prefetches) {
    key = with_code(key, prefetches->code);
  }
  decltype(Compiled::run) run = interpret;
  for (const Compiled& each : kCompiled) {
    if (each.key == key && prefetches - steps <= kMaxKeyedSteps) run = each.run;
  }
  run(steps, prefetches, end, segments, length);
}

}  // namespace

void install_chains(Kernels& kernels) {
  kernels.chain = {.block = larger(kBlock, kMinAccumulators), .run = run_chain};
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
