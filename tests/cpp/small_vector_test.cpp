// SmallVector against std::vector, with elements that count their owners.
#include "core/small_vector.hpp"

#include <array>
#include <random>
#include <vector>

#include "check.hpp"

int main() {
  using Item = std::shared_ptr<int>;
  using Small = serrate::detail::SmallVector<Item, 3>;
  const std::array items = {std::make_shared<int>(), std::make_shared<int>()};
  std::array<Small, 2> actual;
  std::array<std::vector<Item>, 2> expected;
  std::mt19937 random(0);  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  for (int step = 0; step < 20000 && failures == 0; ++step) {
    const std::size_t to = random() % 2;
    const std::size_t from = random() % 2;
    const std::size_t size = expected[to].size();
    const auto place = static_cast<int>(random() % (size + 1));
    const Item& item = items[random() % 2];
    switch (random() % 10) {
      case 0:
        actual[to] = actual[from];
        expected[to] = expected[from];
        break;
      case 1:
        std::swap(actual[to], actual[from]);
        std::swap(expected[to], expected[from]);
        break;
      case 2:
        actual[to] = Small(place, item);
        expected[to].assign(place, item);
        break;
      case 3:
      case 4:
        if (std::cmp_equal(place, size)) break;
        actual[to].erase(place);
        expected[to].erase(expected[to].begin() + place);
        break;
      case 5:  // An element of its own, which growing moves.
        if (size == 0) break;
        actual[to].push_back(actual[to][0]);
        expected[to].push_back(expected[to][0]);
        break;
      default:
        actual[to].insert(place, item);
        expected[to].insert(expected[to].begin() + place, item);
    }
    check(std::ranges::equal(actual[0], expected[0]) && std::ranges::equal(actual[1], expected[1]),
          "the same elements");
    check(items[0].use_count() + items[1].use_count() ==
              2 + 2 * (std::ssize(expected[0]) + std::ssize(expected[1])),
          "each element is destroyed once");
  }
  return failures == 0 ? 0 : 1;
}
