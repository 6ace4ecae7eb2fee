// How a launch's products are cut into tasks. No cut falls on the depth, so no result depends on
// it.
//
// The products are laid end to end on a line, each as long as it is costly, and the line is cut
// into equal parts. A part may hold thousands of tiny products, or some of the rows of a large one.
// The columns are cut into strips, and a task is one strip of one part. Tasks share nothing that
// they write, so no thread waits for another.
#pragma once

#include <cstdint>

#include "cpu/matmul/product.hpp"

namespace serrate::detail::cpu {

// What the path that computes the products asks of their pieces.
struct Grain {
  std::int64_t rows;         // A piece starts at a multiple of this,
  std::int64_t columns;      // and of this.
  std::int64_t max_columns;  // A multiple of `columns`.
};

// A row of a product. The end of the line is row 0 of the product after the last.
struct Place {
  std::int64_t product;
  std::int64_t row;
};

struct Task {
  Place begin;
  Place end;
  Range columns;
};

class Division {
 public:
  Division(const Products& products, const Grain& grain);

  std::int64_t count() const { return parts_ * strips_; }
  // Whether there is enough work for more than one thread.
  bool shared() const { return shared_; }
  // Sizes that no piece exceeds.
  Product largest() const;
  Task operator[](std::int64_t index) const;

 private:
  std::int64_t position(std::int64_t product) const;
  Place start_of(std::int64_t part) const;
  std::int64_t work() const;
  void choose_cuts(std::int64_t most_tasks);

  const Products& products_;
  Grain grain_;
  Product largest_;
  std::int64_t panels_;  // The columns, in grains.
  std::int64_t parts_ = 1;
  std::int64_t strips_;
  std::int64_t longest_whole_ = 0;  // No cut falls in a product up to this long on the line.
  bool shared_ = false;
};

}  // namespace serrate::detail::cpu
