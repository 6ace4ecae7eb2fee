// Fits a step's values to a GEMM's epilogue, and decides whether that pays.
#include "graph/launch/epilogue.hpp"

#include <algorithm>

#include "graph/memory.hpp"
#include "graph/primitives.hpp"

namespace serrate::detail {
namespace {

// An epilogue can cut one tall GEMM into short ones, each of which still fills a whole tile. That
// pays from this many rows, and sooner if it saves storing a product that is only reduced.
constexpr std::int64_t kFewRows = 64;
constexpr std::int64_t kFewReducedRows = 16;

// Up to this many elements, a second launch would cost more than any padding.
constexpr std::int64_t kSmallProduct = 1 << 16;

// The CPU has a faster kernel, with no epilogue, for a `b` of up to this many rows and columns.
constexpr std::int64_t kTinyMatrix = 8;

bool are_known_equal(const SegmentTable& a, const SegmentTable& b) {
  return &a == &b || (a.identity != 0 && a.identity == b.identity);
}

class EpilogueLaunch {
 public:
  EpilogueLaunch(const Graph& graph, const Step& step, Values& values)
      : graph_(graph),
        step_(step),
        values_(values),
        result_(flat(*values[step.group.product])),
        product_(product_of(graph.nodes[step.group.product], values)) {}

  bool run() {
    if (element_count(result_) == 0 || element_count(product_.a) == 0) return false;
    if (!check_members() || !collect_inputs()) return false;
    const MatmulLayout alone(product_, {});
    if (segments_ && !cut_rows()) return false;
    MatmulLayout layout(product_, inputs_);
    if (!pays(alone.launch, layout.launch)) return false;

    Engine& engine = engine_for(*step_.program, result_.device);
    SmallVector<std::uint64_t, 4> scalars;
    for (const int node : step_.scalars) scalars.push_back(values_[node]->bits);
    SmallVector<Memory, 4> outputs;
    for (const Member member : step_.group.stored) {
      Value output = *values_[member.node];
      allocate(output);
      outputs.push_back(output.memory());
      values_[member.node] = share(std::move(output));
    }
    layout.launch.epilogue = {.program = step_.program.get(),
                              .product = product_slot_,
                              .outputs = outputs,
                              .scalars = scalars,
                              .reducer = reducer_};
    layout.run(engine);
    return true;
  }

 private:
  static Product product_of(const Node& node, const Values& values) {
    return node.op->as_product({*node.op, inputs_of(node, values), node.attrs});
  }

  // Notes that the epilogue must know each row's segment. A launch has only one table.
  bool use_segments(const Value& batch) {
    if (!segments_) segments_ = batch.segments.innermost();
    return batch.rank() == batch.first_trailing_axis() + 1 &&
           are_known_equal(*segments_, *batch.segments);
  }

  bool has_result_shape(const Value& value) const {
    if (!value.is_ragged()) return value.shape == result_.shape;
    return value.segments->total == result_.shape[0] &&
           std::ranges::equal(std::span(value.shape).subspan(value.first_trailing_axis()),
                              std::span(result_.shape).subspan(1));
  }

  // A member has another shape than in the trace if it broadcasts a size that has become 1.
  bool check_members() {
    for (const Member member : step_.group.members) {
      const Node& node = graph_.nodes[member.node];
      if (node.op == &kReduce) {
        reducer_ = node.attrs.as<AlongAttrs>().reducer;
        if (!use_segments(*values_[node.inputs[0]])) return false;
      } else if (member.extent == Extent::full && !has_result_shape(*values_[member.node])) {
        return false;
      }
    }
    return true;
  }

  // An input is loaded once, though batches with different segments may read it.
  bool use_segments_of_readers(int node) {
    const Value& input = *values_[node];
    return std::ranges::all_of(step_.group.members, [&](Member member) {
      const Node& user = graph_.nodes[member.node];
      const Value& reader = *values_[member.node];
      const bool reads = is_fusible(user.op->role) && std::ranges::count(user.inputs, node) > 0;
      const bool serves_all = !input.is_ragged() && input.rank() > 0 && input.shape[0] == 1;
      if (!reads || serves_all || !is_per_segment(input, reader)) return true;
      return input.ragged_axes() == reader.ragged_axes() - 1 && use_segments(reader);
    });
  }

  bool collect_inputs() {
    inputs_.reserve(step_.loads.size());
    for (const Load& load : step_.loads) {
      const Value& input = *values_[load.node];
      if (load.node == step_.group.product) {
        product_slot_ = static_cast<int>(inputs_.size());
        inputs_.emplace_back();
        continue;
      }
      if (!use_segments_of_readers(load.node)) return false;
      inputs_.push_back(flat(input));
    }
    return product_slot_ >= 0;
  }

  // Makes it a grouped GEMM over `segments_`, in which they may all share `b`.
  bool cut_rows() {
    Value& a = product_.a;
    if (product_.cut == Cut::rows) return are_known_equal(*segments_, *a.segments);
    product_.cut = Cut::rows;
    a.form = Form::ragged;
    a.segments = segments_;
    a.shape = {segments_->count, kRagged, a.shape[1]};
    a.strides.insert(0, 0);
    return true;
  }

  bool pays(const MatmulLaunch& alone, const MatmulLaunch& fused) const {
    // A product with a vector has faster kernels than a GEMM's.
    const bool is_dense = alone.cut == Cut::nothing && !values_[step_.group.product]->is_ragged();
    if (alone.columns == 1 || (alone.rows == 1 && is_dense)) return false;
    if (element_count(result_) <= kSmallProduct) return true;
    const bool on_cpu = result_.device == serrate::cpu();
    // On the CPU, the size of a batch must not change a segment's bits.
    const bool keeps_bits = !reducer_ && !is_half(alone.dtype);
    if (on_cpu && keeps_bits && std::max(alone.depth, alone.columns) <= kTinyMatrix) return false;
    if (fused.cut == alone.cut) return fused.rows == alone.rows || fused.rows >= kFewRows;
    // The CPU's tiles run across the segments that share a matrix.
    return on_cpu || fused.rows >= fused.count() * (reducer_ ? kFewReducedRows : kFewRows);
  }

  const Graph& graph_;
  const Step& step_;
  Values& values_;
  Value result_;  // The product's flat spec.
  Product product_;
  std::vector<Value> inputs_;  // By slot.
  int product_slot_ = -1;
  SegmentTablePtr segments_;
  std::optional<Reducer> reducer_;
};

}  // namespace

bool launch_with_epilogue(const Graph& graph, const Step& step, Values& values) {
  return EpilogueLaunch(graph, step, values).run();
}

}  // namespace serrate::detail
