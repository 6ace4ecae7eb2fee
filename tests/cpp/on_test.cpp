// On<D>: what must not compile, the types of results, and that correct code runs.
#include <cmath>
#include <concepts>
#include <cstdio>
#include <serrate/serrate.hpp>
#include <utility>
#include <vector>

#include "check.hpp"

namespace sr = serrate;
using sr::Cpu;
using sr::On;
using Gpu = sr::Cuda<0>;
using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;

namespace {

// Whether the expression compiles for a on device A and b on B; r and s are batches on them.
#define COMPILES(...)                                                                           \
  []<class A, class B>() {                                                                      \
    return requires(On<A> a, On<B> b, On<A, sr::Ragged> r, On<B, sr::Ragged> s, sr::Tensor t) { \
      __VA_ARGS__;                                                                              \
    };                                                                                          \
  }
#define NEEDS_ONE_DEVICE(...) static_assert(needs_one_device(COMPILES(__VA_ARGS__)))

template <class Test>
constexpr bool needs_one_device(Test test) {
  return test.template operator()<Cpu, Cpu>() && !test.template operator()<Cpu, Gpu>() &&
         !test.template operator()<Gpu, sr::Cuda<1>>() &&
         !test.template operator()<sr::OpenCL<0>, Gpu>();
}

NEEDS_ONE_DEVICE(a + b);
NEEDS_ONE_DEVICE(a - s);
NEEDS_ONE_DEVICE((r * s));
NEEDS_ONE_DEVICE(r / b);
NEEDS_ONE_DEVICE(a % b);
NEEDS_ONE_DEVICE((a & b));
NEEDS_ONE_DEVICE(a | b);
NEEDS_ONE_DEVICE(a ^ b);
NEEDS_ONE_DEVICE(a < b);
NEEDS_ONE_DEVICE(a <= b);
NEEDS_ONE_DEVICE(a > b);
NEEDS_ONE_DEVICE(a >= b);
NEEDS_ONE_DEVICE(sr::exp(2 * -a) + sr::sum(s));
NEEDS_ONE_DEVICE(a = b);
NEEDS_ONE_DEVICE(On<A>(b));
NEEDS_ONE_DEVICE(sr::maximum(a, b));
NEEDS_ONE_DEVICE(sr::where(a, 0, b));
NEEDS_ONE_DEVICE(sr::clip(r, b, 1));
NEEDS_ONE_DEVICE(sr::sum(r, {.axis = 1, .where = s}));
NEEDS_ONE_DEVICE(sr::softmax(a, -1, b));
NEEDS_ONE_DEVICE(sr::log_softmax(a, {0, 1}, b));
NEEDS_ONE_DEVICE(sr::layer_norm(r, a, b));
NEEDS_ONE_DEVICE(sr::rms_norm(a, b));
NEEDS_ONE_DEVICE(sr::assign(a, b));
NEEDS_ONE_DEVICE(sr::from_padded(a, b));
NEEDS_ONE_DEVICE(sr::to_padded(r, b));
NEEDS_ONE_DEVICE(r.with_values(b));
NEEDS_ONE_DEVICE(r.with_values(s));
NEEDS_ONE_DEVICE(r.with_flat_values(b));
NEEDS_ONE_DEVICE(sr::take(a, b));
NEEDS_ONE_DEVICE(sr::linear_scan(r, b, {.axis = 1}));
NEEDS_ONE_DEVICE(On<A, sr::Ragged>(b, r.segments()));
NEEDS_ONE_DEVICE(On<A, sr::Ragged>(s, r.segments()));

// An untyped array must be given a type first.
static_assert(!COMPILES(a + t).operator()<Cpu, Cpu>());
static_assert(!COMPILES(sr::add(t, a)).operator()<Cpu, Cpu>());
static_assert(!std::is_convertible_v<sr::Tensor, On<Cpu>>);
static_assert(!std::is_convertible_v<On<Cpu>, sr::Tensor>);
static_assert(!std::is_convertible_v<On<Cpu>, On<Cpu, sr::Ragged>>);

[[maybe_unused]] void results_keep_the_device(const On<Gpu>& x, const On<Gpu, sr::Ragged>& r) {
  static_assert(std::same_as<decltype(1 - x * x), On<Gpu>>);
  static_assert(std::same_as<decltype(x + r), On<Gpu, sr::Ragged>>);
  static_assert(std::same_as<decltype(sr::sum(x)), On<Gpu>>);
  static_assert(std::same_as<decltype(sr::sum(r, {.axis = 1}) + x), On<Gpu, sr::Array>>);
  static_assert(std::same_as<decltype(sr::softmax(r, 1)), On<Gpu, sr::Ragged>>);
  static_assert(std::same_as<decltype(sr::to_padded(r)), On<Gpu>>);
  static_assert(std::same_as<decltype(sr::from_padded(x, x)), On<Gpu, sr::Ragged>>);
  static_assert(std::same_as<decltype(r.to<Cpu>()), On<Cpu, sr::Ragged>>);
  static_assert(std::same_as<decltype(r.values<sr::Ragged>()), On<Gpu, sr::Ragged>>);
  static_assert(std::same_as<decltype(r.flat_values()), On<Gpu>>);
  static_assert(std::same_as<decltype(sr::merge_axes(r, 0)), On<Gpu, sr::Array>>);
#ifdef MIX_DEVICES
  x + x.to<Cpu>();
#endif
}

template <class D>
void ops_run() {
  const On<D> x = sr::reshape(sr::arange<D>(0, 6), {2, 3});
  check(sr::sum(x, {.axis = 1, .where = x > 1}).template to_vector<float>() == Floats{2, 12},
        "sum");
  check(sr::var(x, {.correction = 1}).template item<float>() == 3.5F, "options are passed on");
  check(sr::index(x, {1, sr::Slice{1}}).template to_vector<float>() == Floats{4, 5}, "index");
  const On<D> y = sr::zeros<D>({2, 3}) + sr::ones<D>({3}) * sr::full<D>({}, 2) + sr::eye<D>(2, 3);
  sr::assign(y, sr::where(x < 2, y, -x));
  check(y.template to_vector<float>() == Floats{3, 2, -2, -3, -4, -5}, "assign and where");
  check(sr::empty<D>({2}).shape() == sr::randn<D>({2}, 0).shape(), "empty and randn");

  const On<D, sr::Ragged> r(sr::asarray<D>(Floats{1, 3, 5}),
                            sr::Segments::from_lengths(Ints{2, 1}));
  const On<D, sr::Ragged> noise = sr::rand_like(r, sr::asarray<D>(Ints{4, 5}));
  check(noise.values().template to_vector<float>()[2] == sr::rand<D>({}, 5).template item<float>(),
        "a seed for each segment");
  const On<D, sr::Ragged> column = sr::reshape(sr::dropout(r, 1, 0), {-1, sr::kRagged, 1});
  check(column.values().template to_vector<float>() == Floats{0, 0, 0}, "dropout and reshape");
  const On<D, sr::Ragged> biases = sr::layer_norm(column, std::nullopt, sr::asarray<D>(Floats{2}));
  check(biases.values().template to_vector<float>() == Floats{2, 2, 2}, "layer_norm");
  const On<D> means = sr::mean(r, {.axis = 1, .keepdims = true});
  check((r - means).values().template to_vector<float>() == Floats{-1, 1, 0}, "centring");
  const On<D> padded = sr::pack_segments(r.values(), r.segments(), {.fill = 9});
  check(padded.template to_vector<float>() == Floats{1, 3, 5, 9}, "packing");
  const On<D, sr::Ragged> second = sr::combinations(r, 2)[1];
  check(sr::cartesian(r, second)[0].values().template to_vector<float>() == Floats{1, 3}, "tuples");
  check(r.split(2).back()[0].template item<float>() == 5, "split");
  check(!thrown<sr::TypeError>([&] { On<D, sr::Ragged>(sr::sum(r)).ndim(); }).empty(),
        "the wrong kind");
}

template <class D>
void nesting_runs() {
  using Batch = On<D, sr::Ragged>;
  const Batch sentences = sr::ragged<D>(std::vector{Floats{1, 3}, Floats{5}, Floats{2, 2}});
  const Batch documents(sentences, sr::Segments::from_lengths(Ints{2, 1}));
  check(documents.ragged_axes() == 2 && documents.template values<sr::Ragged>().size(0) == 3,
        "nested values");
  check(!thrown<sr::TypeError>([&] { documents.values(); }).empty(), "they are not a Tensor");
  const Batch means = sr::mean(documents, {.axis = 2});
  check(sr::max(means, {.axis = 1}).template to_vector<float>() == Floats{5, 2}, "pooling");
  const Batch tokens = sr::merge_axes(documents.with_flat_values(-documents.flat_values()), 1);
  check(tokens[0].template to_vector<float>() == Floats{-1, -3, -5}, "merge_axes");
}

template <class D>
void indexing_runs() {
  const On<D> x = sr::asarray<D>(Floats{7, 8, 9});
  const On<D> ids = sr::asarray<D>(Ints{2, 0, 2});
  check(sr::take(x, ids).template to_vector<float>() == Floats{9, 7, 9}, "take");
  const sr::GroupingOn<D> by = sr::group_by(ids, 3);
  const On<D> sums = by.ungroup(sr::linear_scan(by.group(x), 2, {.axis = 1}));
  check(sums.template to_vector<float>() == Floats{7, 8, 23}, "a scan within groups");
  const On<D> pairs = sr::rolling(sr::cumulative_min(x), 2, sr::RollingOp::sum, {.axis = 0});
  check(pairs.template to_vector<float>() == Floats{7, 14, 14}, "rolling");
  check(sr::group_by(ids - 1).keys().template to_vector<float>() == Floats{-1, 1}, "keys");
  check(sr::bincount(ids, 3, x).template to_vector<float>() == Floats{8, 0, 16}, "bincount");
  const auto [values, places] = sr::top_k(sr::concat(std::vector{x, -x}), 2, {.largest = false});
  check(places.template to_vector<float>() == Floats{5, 4} && values.size(0) == 2, "top_k");
  check(sr::take(x, ids + 1, 0, -1).template to_vector<float>() == Floats{-1, 8, -1}, "a fill");
  const On<D, sr::Ragged> r = sr::ragged<D>(std::vector{Floats{4, 4, 6}, Floats{5}});
  const On<D, sr::Ragged> ranks = sr::rank(r, {.ties = sr::Ties::min});
  check(ranks.values().template to_vector<float>() == Floats{1, 1, 3, 1}, "rank");
  const On<D, sr::Ragged> distinct = sr::unique_values(r, 1);
  check(sr::searchsorted(distinct, 7).template to_vector<float>() == Floats{2, 1}, "searchsorted");
  check(sr::unique_counts(r, 1).counts.values().template to_vector<float>() == Floats{2, 1, 1},
        "unique_counts");
  check(!thrown<sr::IndexError>([&] { sr::take(x, ids + 1).template to_vector<float>(); }).empty(),
        "an id out of range");
}

template <class D>
void attention_runs() {
  const On<D> rows = sr::reshape(sr::asarray<D>(Floats{2, 4, 5}), {3, 1});
  const On<D, sr::Ragged> v(rows, sr::Segments::from_lengths(Ints{2, 1}));
  const On<D, sr::Ragged> means = sr::attention(v * 0, v, v, {.causal = true});
  check(means.values().template to_vector<float>() == Floats{2, 3, 5}, "causal attention");

  const sr::Tensor bias = sr::log(sr::asarray(Floats{0, 1}, D::device));
  const sr::Score score = [&bias](const sr::Array& s, const sr::Array&, const sr::Array&,
                                  const sr::Array& j) { return s + sr::take(bias, j); };
  const auto [out, logsumexp] =
      sr::attention_with_logsumexp(sr::zeros<D>({2, 1, 1}), v, v, {.score = score});
  check(out.template to_vector<float>() == Floats{4, 0}, "a score that hides the first key");
  check(logsumexp.template to_vector<float>() == Floats{0, -INFINITY}, "the logsumexp");
  check(mentions(thrown<sr::ValueError>([&] { sr::attention(v, v, v, {.dropout = 0.5}); }), "seed"),
        "dropout without a seed");
}

template <class D>
void nearest_runs() {
  const On<D> points = sr::reshape(sr::asarray<D>(Floats{2, 4, 5}), {1, 3, 1});
  const auto [values, indices] = sr::nearest(points, points, 1, {.metric = sr::Metric::dot});
  check(values.template to_vector<float>() == Floats{10, 20, 25}, "the largest products");
  check(indices.template to_vector<std::int64_t>() == Ints{2, 2, 2}, "their rows");
}

// NOLINTBEGIN(bugprone-use-after-move)
template <class D>
void moves() {
  On<Cpu> x = sr::ones<Cpu>({2});
  const On<D> copied = x.to<D>();
  check(x.untyped().device() == sr::cpu() && copied.device() == D::device, "a copy keeps x");
  check(
      !thrown<sr::DeviceUnavailableError>([&] { return std::move(x).to<sr::Cuda<63>>(); }).empty(),
      "a missing device");
  const On<D> moved = std::move(x).to<D>();
  check(moved.template to_vector<float>() == Floats{1, 1}, "a failed move loses nothing");
  check(mentions(thrown<sr::ValueError>([&] { return x + 1; }), "consumed"), "a move consumes");
  check(mentions(thrown<sr::ValueError>([&] { return x.shape(); }), "consumed"), "its shape too");
}
// NOLINTEND(bugprone-use-after-move)

template <class D>
void run_if_present() {
  for (const sr::Device device : sr::devices()) {
    if (device != D::device) continue;
    std::printf("on %s\n", sr::to_string(device).c_str());
    ops_run<D>();
    nesting_runs<D>();
    indexing_runs<D>();
    attention_runs<D>();
    nearest_runs<D>();
    moves<D>();
  }
}

}  // namespace

int main() try {
  run_if_present<Cpu>();
  run_if_present<Gpu>();
  run_if_present<sr::OpenCL<0>>();
  const auto message = thrown<sr::DeviceMismatchError>([] { return On<Gpu>(sr::ones({1})); });
  check(mentions(message, "cuda:0") && mentions(message, "cpu"), "the device is checked");
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
