// Random numbers and dropout, written as elementwise hashes of a seed and an index.
#include "ops/random.hpp"

#include <cmath>
#include <numbers>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "serrate/math.hpp"
#include "serrate/random.hpp"

namespace serrate {

using namespace detail;

namespace {

constexpr std::uint64_t kGoldenStride = 0x9e3779b97f4a7c15ULL;  // 2^64 over the golden ratio.
constexpr int kDropoutBits = 24;  // As float32 has, so dropout keeps where `rand` is at least p.

Array xor_shifted(const Array& bits, int count) { return bits ^ bitwise_right_shift(bits, count); }

// The finalizer of SplitMix64: every input bit reaches every output bit.
Array mix(Array bits) {
  bits = xor_shifted(bits, 30) * 0xbf58476d1ce4e5b9ULL;
  bits = xor_shifted(bits, 27) * 0x94d049bb133111ebULL;
  return xor_shifted(bits, 31);
}

Array key_of_seed(const Array& seed) { return mix(seed + kGoldenStride); }  // mix(0) is 0.

// As int32, which converts to a float faster than uint32 does.
Array top_bits(const Array& bits, int count) {
  return converted(bitwise_right_shift(bits, 32 - count), DType::int32);
}

ValuePtr seed_value(std::string_view op, const Operand& seed) {
  if (const Array* array = seed.array()) {
    if (!is_integer(array->dtype()) && !value_of(*array)->untyped) {
      fail<TypeError>(op, ": a seed must be an integer, got ", array->dtype(), ".");
    }
    return value_of(*array);
  }
  const Scalar::Kind kind = seed.scalar()->kind();
  if (kind != Scalar::Kind::integer && kind != Scalar::Kind::unsigned_integer) {
    fail<TypeError>(op, ": a seed must be an integer, got ", format_scalar(*seed.scalar()), ".");
  }
  return scalar_value(op, static_cast<std::uint64_t>(seed.scalar()->integer()), DType::uint64);
}

// For a call whose inputs start with (like, seed).
void check_seed(const Call& call, bool has_segments) {
  const std::string_view op = call.op.name;
  const Value& like = call.input(0);
  const Value& seed = call.input(1);
  common_device(op, call.inputs);
  if (seed.rank() == 0) return;
  if (has_segments && seed.rank() == 1 && !differ(seed.shape[0], like.shape[0])) return;
  fail<ValueError>(op, ": the seed for shape ", format_shape(like.shape), " must be one integer",
                   has_segments ? ", or one for each segment" : "", ", got shape ",
                   format_shape(seed.shape), ".");
}

struct SeededAttrs {
  DType dtype;
  SERRATE_ATTRS(dtype)
};

Value infer_seeded(const Call& call) {
  check_seed(call, call.input(0).is_ragged());
  return spec_like(call.input(0), call.attrs.as<SeededAttrs>().dtype);
}

// The seed and the index of each element, as uint64, for a call that starts with (like, seed).
//
// The index is a start plus a position, along the last axis where it can be. The step then fuses
// with a softmax or a norm, and work on the seed is done once for each run of positions.
class Draws {
 public:
  explicit Draws(const Call& call)
      : like_(call.inputs[0]),
        seed_(call.inputs[1]),
        first_axis_(is_per_segment() ? 1 : std::max(like_.ndim() - 1, 0)) {}

  Array seed() const {
    return for_each_run(is_per_segment() ? padded_to_rank(seed_, like_.ndim()) : seed_);
  }
  Array index_plus(const Operand& offset) const {
    const bool restarts = is_per_segment() || like_.ndim() == 0;
    const Array start =
        restarts ? Array(integer(0)) : starts_along(like_, first_axis_, like_.ndim());
    const Array first = for_each_run(start) + offset;
    // The positions come last, so that the fuser knows their axes when it meets `first`.
    return converted(positions_along(whole_blank(like_), axes()), DType::uint64) + first;
  }
  Array counter() const { return index_plus(key_of_seed(seed())); }

 private:
  bool is_per_segment() const { return seed_.ndim() == 1; }
  AxisSet axes() const { return axes_between(first_axis_, like_.ndim()); }
  Array for_each_run(const Array& x) const {
    const Array runs = call(kSegmentIndex, {value_of(whole_blank(like_))}, AlongAttrs{axes()});
    return converted(broadcast_like(x, runs), DType::uint64);
  }

  Array like_;
  Array seed_;
  int first_axis_;
};

// No more bits than the dtype holds, so that nothing rounds up to 1.
Array expand_rand(const Call& call) {
  const DType dtype = call.attrs.as<SeededAttrs>().dtype;
  const Array counter = Draws(call).counter();
  const auto fraction = [dtype](const Array& bits, int count) {
    return converted(top_bits(bits, count), compute_type(dtype)) * std::ldexp(1.0, -count);
  };
  if (dtype == DType::float64) {
    return fraction(random_bits(counter), 27) +
           fraction(random_bits(counter + kGoldenStride), 26) * 0x1p-27;
  }
  const int digits = dtype == DType::float32 ? 24 : dtype == DType::float16 ? 11 : 8;
  return converted(fraction(random_bits(counter), digits), dtype);
}

// Hashes of the index give two uniform numbers, and Box-Muller a normal one.
Array expand_randn(const Call& call) {
  const DType dtype = call.attrs.as<SeededAttrs>().dtype;
  const Draws draws(call);
  const Array seed = draws.seed();
  // Counts from 1: mix(0) is 0, so seed 0 would start with an extreme value.
  const Array first = mix(mix(draws.index_plus(1) * kGoldenStride) + seed);
  const auto uniform = [dtype](const Array& bits) {  // In (0, 1].
    const Array top = converted(bitwise_right_shift(bits, 11) + 1, DType::int64);
    return converted(top, compute_type(dtype)) * 0x1p-53;
  };
  const Array radius = sqrt(log(uniform(first)) * -2);
  const Array angle = uniform(mix(first + kGoldenStride)) * (2 * std::numbers::pi);
  return converted(radius * cos(angle), dtype);
}

// (like, seed), SeededAttrs.
constexpr Primitive kRand{.name = "rand",
                          .role = Role::composite,
                          .infer = infer_seeded,
                          .expand = expand_rand,
                          .shape_only = 0};
constexpr Primitive kRandn{.name = "randn",
                           .role = Role::composite,
                           .infer = infer_seeded,
                           .expand = expand_randn,
                           .shape_only = 0};

// (x, seed, threshold, scale), SeededAttrs. It is its own gradient, which draws the mask again.
constexpr Primitive kDropout{
    .name = "dropout",
    .role = Role::composite,
    .infer = infer_seeded,
    .expand =
        [](const Call& call) {
          const auto input = [&call](int index) { return Array(call.inputs[index]); };
          const Array kept = is_kept(random_bits(Draws(call).counter()), input(2));
          return converted(where(kept, input(0) * input(3), 0), call.input(0).dtype);
        },
};

// (like, seed). Under a seed for each entry of axis 0, an entry's keys are those that it has alone.
constexpr Primitive kSegmentKeys{
    .name = "attention",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          check_seed(call, true);
          return spec_like(call.input(0), DType::uint64);
        },
    .expand =
        [](const Call& call) {
          const Array segments(call.inputs[0]);
          const Array seed(call.inputs[1]);
          const Array aligned = seed.ndim() == 1 ? padded_to_rank(seed, segments.ndim()) : seed;
          Array keys = key_of_seed(converted(broadcast_like(aligned, segments), DType::uint64));
          if (seed.ndim() == segments.ndim()) return keys;
          const Array index = positions_along(segments, axes_between(seed.ndim(), segments.ndim()));
          return key_of_seed(keys + converted(index, DType::uint64));
        },
    .shape_only = 0,
};

Array drawn(const Primitive& op, const Array& like, const Operand& seed, DType dtype) {
  if (!is_float(dtype)) {
    fail<TypeError>(op.name, ": the dtype must be a float type, got ", dtype, ".");
  }
  return call(op, {value_of(like), seed_value(op.name, seed)}, SeededAttrs{dtype});
}

}  // namespace

Tensor detail::segment_keys(std::string_view op, const Operand& seed, const Array& like) {
  return rows_of(call(kSegmentKeys, {value_of(like), seed_value(op, seed)}));
}

// The multipliers and shifts are those of Wellons's triple32. They work on 32 bits, since AVX2 and
// GPUs make a 64-bit product from three or four narrower ones.
Array detail::random_bits(const Array& counter) {
  const Array low = converted(counter, DType::uint32);
  const Array high = converted(bitwise_right_shift(counter, 32), DType::uint32);
  const Array bits = xor_shifted(low, 17) * 0xed5ad4bbU + high;
  return xor_shifted(xor_shifted(bits, 11) * 0xac4c1b51U, 15) * 0x31848babU;
}

DropoutRate detail::dropout_rate(std::string_view op, double p, DType dtype) {
  if (std::isnan(p) || p < 0 || p > 1) {
    fail<ValueError>(op, ": the chance of dropping must be from 0 to 1, got ", format_scalar(p),
                     ".");
  }
  const auto threshold = static_cast<std::int32_t>(std::ceil(std::ldexp(p, kDropoutBits)));
  return {.threshold = scalar_value(op, threshold, DType::uint32),
          .scale = scalar_value(op, p < 1 ? 1 / (1 - p) : 0.0, compute_type(dtype))};
}

Array detail::is_kept(const Array& bits, const Array& threshold) {
  return bitwise_right_shift(bits, 32 - kDropoutBits) >= threshold;
}

Tensor rand(const Shape& shape, const Operand& seed, DType dtype, Device device) {
  return drawn(kRand, blank("rand", shape, dtype, device), seed, dtype);
}

Tensor randn(const Shape& shape, const Operand& seed, DType dtype, Device device) {
  return drawn(kRandn, blank("randn", shape, dtype, device), seed, dtype);
}

Array rand_like(const Array& like, const Operand& seed, std::optional<DType> dtype) {
  return drawn(kRand, like, seed, dtype.value_or(like.dtype()));
}

Array randn_like(const Array& like, const Operand& seed, std::optional<DType> dtype) {
  return drawn(kRandn, like, seed, dtype.value_or(like.dtype()));
}

Array dropout(const Array& x, double p, const Operand& seed) {
  constexpr std::string_view kOp = "dropout";
  if (!is_float(x.dtype()))
    fail<TypeError>(kOp, ": x must have a float dtype, got ", x.dtype(), ".");
  const auto [threshold, scale] = dropout_rate(kOp, p, x.dtype());
  return call(kDropout, {value_of(x), seed_value(kOp, seed), threshold, scale},
              SeededAttrs{x.dtype()});
}

}  // namespace serrate
