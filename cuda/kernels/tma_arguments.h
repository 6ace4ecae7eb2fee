// What warpgroup_matmul.cuh and the host agree on. Both compile this file.

// TMA moves boxes of 128-byte runs. An operand's box is square, and the result's holds
// one warp's rows.
inline constexpr int kBoxSide = 64;
inline constexpr int kOutBoxRows = 16;

// The driver's description of a tensor and its boxes.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

struct HopperArguments {
  TensorMap a;    // Its axes are a run, the runs, and the inner and outer batch axes.
  TensorMap b;    // The same.
  TensorMap out;  // All the result's rows as one matrix. Used only if `maps_out`.
  long long tiles;
  bool maps_out;
};
