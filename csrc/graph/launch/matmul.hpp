// Turns strided values into launches of the matmul (GEMM) kernel family.
#pragma once

#include <span>

#include "core/value.hpp"
#include "program/engine.hpp"
#include "serrate/linalg.hpp"

namespace serrate::detail {

// Two operands of one dtype, and how they are multiplied:
//
//   Cut::nothing   (..., m, k) times (..., k, n), whose batch axes broadcast
//   Cut::rows      (B, kRagged, k) times (B, k, n), which has a matrix for each segment
//   Cut::depth     (B, kRagged, m) and (B, kRagged, n), summed over each segment's rows: (B, m, n)
struct Product {
  Value a;
  Value b;
  Cut cut;
  Precision precision;
};

// `result` is a row-major spec of the operands' dtype, which is allocated and filled.
void launch_product(const Product& product, Value& result);

// A product's launch, which has no output yet. All its operands are broadcast to the result.
class MatmulLayout {
 public:
  // `others` are dense, and broadcast to the result's flat shape. No size may be 0.
  MatmulLayout(const Product& product, std::span<const Value> others);

  // Runs one launch for each index of the batch axes that `launch` cannot hold.
  void run(Engine& engine) const;

  MatmulLaunch launch;
  SmallVector<MatmulOperand, 4> inputs;  // The epilogue's: one for each of `others`.

 private:
  struct BatchAxis {
    std::int64_t size;
    SmallVector<std::int64_t, 4> strides;  // Of a, b, and then the inputs.
  };

  void fold_batch_axes(const Value& a, const Value& b, std::span<const Value> others);
  void stack_rows();

  SmallVector<BatchAxis, 2> axes_;  // Outermost first.
};

}  // namespace serrate::detail
