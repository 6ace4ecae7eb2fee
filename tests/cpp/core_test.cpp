// The core on its own, as a native program uses it: public headers only, and no Python.
#include <array>
#include <cmath>
#include <cstdio>
#include <serrate/serrate.hpp>
#include <string>
#include <thread>
#include <vector>

#include "check.hpp"

namespace sr = serrate;
using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;

namespace {

sr::Ragged batch(const Floats& values, const Ints& lengths, sr::Device device) {
  return {sr::asarray(values, device), sr::Segments::from_lengths(lengths)};
}

void dense_math(sr::Device device) {
  check(sr::sum(sr::ones({3, 4}, sr::DType::float32, device)).item<float>() == 12, "sum of ones");
  const sr::Tensor x = sr::reshape(sr::arange(0, 6, 1, {}, device), {2, 3});
  check(sr::sum(x * x + 1, {.axis = 0}).to_vector<int>() == std::vector{11, 19, 31}, "sum, axis 0");
  check(sr::triu(x).to_vector<int>() == std::vector{0, 1, 2, 0, 4, 5}, "triu");
  sr::assign(sr::index(x, {sr::Ellipsis{}, sr::Slice{.step = -2}}), 9);
  check(x.to_vector<int>() == std::vector{9, 1, 9, 9, 4, 9}, "assignment through a view");
}

void ragged_math(sr::Device device) {
  const sr::Ragged r = batch({1, 3, 5, 5, 8}, {2, 0, 3}, device);
  check(r.shape() == sr::Shape{3, sr::kRagged}, "ragged shape");
  check(sr::mean(r, {.axis = 1, .empty = -1}).to_vector<float>() == Floats{2, -1, 6}, "mean");
  check(sr::argmax(r, {.axis = 1}).to_vector<std::int64_t>() == Ints{1, -1, 2}, "argmax");
  check(std::abs(sr::softmax(r, 1).to_vector<double>()[0] - 1 / (1 + std::exp(2.0))) < 1e-6,
        "softmax");
  const sr::Tensor packed = sr::to_padded(r, {.fill = 7, .side = sr::Side::left});
  check(packed.to_vector<float>() == Floats{7, 1, 3, 7, 7, 7, 5, 5, 8}, "packing");
  check(sr::from_padded(packed, r.segments(), sr::Side::left)[2].to_vector<float>() ==
            Floats{5, 5, 8},
        "unpacking");
}

void products(sr::Device device) {
  const sr::Tensor x = sr::reshape(sr::arange(0, 4, 1, sr::DType::float32, device), {2, 2});
  check(sr::matmul(x, x).to_vector<float>() == Floats{2, 3, 6, 11}, "matmul");
  const sr::Ragged rows(x, sr::Segments::from_lengths(Ints{0, 2}));
  check(sr::segment_outer(rows, rows).to_vector<float>() == Floats{0, 0, 0, 0, 4, 6, 6, 10},
        "segment_outer");
}

void fusion(sr::Device device) {
  const sr::Fused spread = sr::fuse([](const std::vector<sr::Array>& in) {
    const sr::Array residuals = in[0] - sr::mean(in[0], {.axis = 1, .keepdims = true});
    return std::vector{sr::sum(sr::square(residuals), {.axis = 1})};
  });
  const sr::Ragged first = batch({1, 2, 6}, {3}, device);
  check(spread.explain({first}).kernels.size() == 1, "spread is one kernel");
  check(spread({first})[0].item<float>() == 14, "spread");
  Floats second;
  std::thread([&] {
    second = spread({batch({1, 3, 4}, {2, 1}, device)})[0].to_vector<float>();
  }).join();
  check(second == Floats{2, 0}, "spread of new lengths, on another thread");
  check(spread.cache_info().hits == 1 && spread.cache_info().misses == 1, "one trace");

  const sr::Fused by_count = sr::fuse(
      [](const std::vector<sr::Array>& in) { return std::vector{sr::sum(in[0]) / in[0].size(0)}; });
  check(by_count({batch({2, 4}, {1, 1}, device)})[0].item<float>() == 3 &&
            by_count({batch({2, 4}, {1, 1, 0}, device)})[0].item<float>() == 2,
        "a size that is read is guarded");
}

void fusion_by_parameters(sr::Device device) {
  const auto scaled = sr::fuse([](const sr::Ragged& x, const sr::Tensor& scale) -> sr::Tensor {
    return sr::sum(x * scale, {.axis = 1});
  });
  const sr::Ragged r = sr::ragged<float>({{1, 2}, {}, {4}}, device);
  const sr::Tensor two = sr::full({}, 2, {}, device);
  check(scaled(r, two).to_vector<float>() == Floats{6, 0, 8}, "arguments arrive in order");
  check(scaled.explain(r, two).kernels.size() == 1 && scaled.cache_info().misses == 1, "one trace");

  const auto both =
      sr::fuse([](const sr::Array& x) { return std::vector{sr::ones_like(x), sr::zeros_like(x)}; });
  check(both(r)[0].to_vector<int>() == std::vector{1, 1, 1} &&
            both(r)[1].to_vector<int>() == std::vector{0, 0, 0},
        "several results");
}

// {{{1, 2}, {}, {3}}, {}, {{4, 5, 6}}}
sr::Ragged documents(sr::Device device) {
  return {batch({1, 2, 3, 4, 5, 6}, {2, 0, 1, 3}, device),
          sr::Segments::from_lengths(Ints{3, 0, 1})};
}

Ints lengths_of(const sr::Ragged& x) { return x.segments().lengths().to_vector<std::int64_t>(); }

void nested_parts(sr::Device device) {
  const sr::Ragged x = documents(device);
  check(x.shape() == sr::Shape{3, sr::kRagged, sr::kRagged} && x.ragged_axes() == 2, "two levels");
  check(lengths_of(x) == Ints{3, 0, 1} && lengths_of(x.values<sr::Ragged>()) == Ints{2, 0, 1, 3},
        "the lengths of each level");
  check(!thrown<sr::TypeError>([&] { x.values(); }).empty(), "nested values are not a Tensor");
  check(lengths_of(sr::index(x, {0})) == Ints{2, 0, 1}, "one document");

  const sr::Ragged tokens = sr::merge_axes(x, 1);
  check(tokens.ragged_axes() == 1 && lengths_of(tokens) == Ints{3, 0, 3}, "merge_axes");
  sr::assign(tokens[2], 0);
  check(x.flat_values().to_vector<float>() == Floats{1, 2, 3, 0, 0, 0}, "all levels share rows");
  check(x.with_flat_values(-x.flat_values()).shape() == x.shape(), "with_flat_values");
  check(sr::to_padded(x).shape() == sr::Shape{3, 3, 3}, "every level is padded");
}

void nested_math(sr::Device device) {
  const sr::Ragged x = documents(device);
  const sr::Ragged sums = sr::sum(x, {.axis = 2});
  check(lengths_of(sums) == Ints{3, 0, 1} && sums.to_vector<float>() == Floats{3, 0, 3, 15},
        "a sum over the inner axis");
  const sr::Tensor largest = sr::max(x, {.axis = {1, 2}, .keepdims = true});
  check((largest - x).to_vector<float>() == Floats{2, 1, 0, 2, 1, 0}, "a run of axes, broadcast");
  check(mentions(thrown<sr::ValueError>([&] { sr::sum(x, {.axis = 1}); }), "axis 2"),
        "an outer axis alone is refused");

  const auto pooled = sr::fuse([](const sr::Ragged& y) -> sr::Tensor {
    return sr::max(sr::mean(y, {.axis = 2, .empty = 0}), {.axis = 1, .empty = -1});
  });
  check(pooled(x).to_vector<float>() == Floats{3, -1, 5}, "pooling over two levels");
  const sr::Ragged other(batch({8, 2, 4}, {1, 2}, device), sr::Segments::from_lengths(Ints{1, 1}));
  check(pooled(other).to_vector<float>() == Floats{8, 3} && pooled.cache_info().misses == 1,
        "one trace for any lengths at each level");
}

void errors(sr::Device device) {
  check(mentions(thrown<sr::ValueError>([&] { batch({1, 2}, {3, 4}, device); }), "7"),
        "lengths that do not fit");
  check(!thrown<sr::MemoryError>([&] { sr::empty({1LL << 56}, sr::DType::int8, device); }).empty(),
        "an absurd allocation");
  check(!thrown<sr::DeviceUnavailableError>([] { sr::ones({1}).to(sr::cuda(4096)); }).empty(),
        "a missing device");
}

void borrowed_memory() {
  std::array<float, 4> memory = {1, 2, 3, 4};
  bool released = false;
  {
    const sr::Tensor x =
        sr::borrow(memory.data(), {2, 2}, sr::DType::float32, {}, [&] { released = true; });
    const sr::Tensor shared = sr::from_dlpack(sr::to_dlpack(sr::permute_dims(x, {1, 0})));
    sr::assign(sr::index(shared, {0}), 0);
    check(memory == std::array<float, 4>{0, 2, 0, 4} && !released, "borrowing copies nothing");
    const sr::Tensor reversed = sr::index(x, {sr::Slice{.step = -1}});
    check(sr::from_dlpack(sr::to_dlpack(reversed)).strides() == sr::Shape{2, 1},
          "negative strides are exported as a copy");
    check(sr::from_dlpack(sr::to_dlpack(reversed, {}, false)).data() == reversed.data(),
          "unless they may not be");
  }
  check(released, "the deleter runs after the last use");
}

void pointers() {
  const sr::Tensor x = sr::reshape(sr::arange(0, 6, 1, sr::DType::float32), {2, 3});
  const sr::Tensor column = sr::index(x, {sr::Slice{.step = -1}, 2});
  check(x.is_contiguous() && !column.is_contiguous() && column.strides() == sr::Shape{-3},
        "layout");
  column.mutable_data<float>()[-3] = 9;
  check(x.data<float>()[2] == 9 && column.data() == x.data<float>() + 5, "views share memory");

  check(mentions(thrown<sr::TypeError>([&] { x.data<int>(); }), "float32"), "another dtype");
  const sr::Tensor offsets = batch({1, 2}, {2}, sr::cpu()).segments().offsets();
  check(offsets.data<std::int64_t>()[1] == 2 &&
            mentions(thrown<sr::ValueError>([&] { offsets.mutable_data(); }), "read-only"),
        "offsets can only be read");
  const auto peeks = sr::fuse([](const sr::Tensor& y) { return y * *y.data<float>(); });
  check(!thrown<sr::TraceError>([&] { peeks(x); }).empty(), "a traced tensor has no memory");
  for (const sr::Device device : sr::devices()) {
    const std::string refusal = thrown<sr::ValueError>([&] { sr::Tensor(x.to(device)).data(); });
    check(refusal.empty() == (device == sr::cpu()), "only the CPU's memory has pointers");
  }
}

}  // namespace

int main() try {
  for (const sr::Device device : sr::devices()) {
    std::printf("%s\n", sr::to_string(device).c_str());
    dense_math(device);
    ragged_math(device);
    products(device);
    fusion(device);
    fusion_by_parameters(device);
    nested_parts(device);
    nested_math(device);
    errors(device);
  }
  borrowed_memory();
  pointers();
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
