// A program with no Python in it: scores the sensor readings of three trips.
#include <array>
#include <cstdint>
#include <iostream>
#include <serrate/serrate.hpp>
#include <string_view>
#include <vector>

namespace sr = serrate;

namespace {

void show(std::string_view label, const sr::Array& x) {
  std::cout << label << ':';
  for (const float value : x.to_vector<float>()) std::cout << ' ' << value;
  std::cout << '\n';
}

void run() {
  // The program's own memory: five readings of two sensors, from trips of 3, 0 and 2 readings.
  std::array<float, 10> readings = {1, 10, 2, 20, 6, 30, 4, 5, 4, 7};
  const sr::Tensor values = sr::borrow(readings.data(), {5, 2}, sr::DType::float32);
  std::cout << "shares memory: " << std::boolalpha << (values.data<float>() == readings.data())
            << '\n';

  const sr::Device device = sr::best_device();
  std::cout << "device: " << sr::to_string(device) << '\n';
  const std::vector<std::int64_t> lengths = {3, 0, 2};
  const sr::Ragged trips(values.to(device), sr::Segments::from_lengths(lengths));
  show("packed", sr::pack_segments(trips.values(), trips.segments(), {.fill = -1}));

  // The first call traces it. Later ones replay the trace, whatever their lengths.
  const auto spread = sr::fuse([](const sr::Ragged& x) {
    const sr::Array residuals = x - sr::mean(x, {.axis = 1, .keepdims = true});
    return sr::sum(sr::square(residuals), {.axis = 1});
  });
  const sr::Tensor spreads = spread(trips);
  show("spread", spreads);
  std::cout << "kernels: " << spread.explain(trips).kernels.size() << '\n';

  const sr::Tensor weights = sr::reshape(sr::asarray<float>({1, 0.5}, device), {2, 1});
  try {
    show("scores", sr::matmul(weights, spreads));
  } catch (const sr::ValueError& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
  show("scores", sr::matmul(spreads, weights));
}

}  // namespace

int main() try {
  run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
