// The segment family's loads, broadcasts, reductions and scans on one tile.
#include "cpu/segment/tile.hpp"

#include <algorithm>
#include <bit>

#include "cpu/interpreter/combine.hpp"

namespace serrate::detail::cpu {
namespace {

// An accumulator takes this many terms before its chunk ends, which bounds the rounding error.
constexpr std::int64_t kTermsPerAccumulator = 128;

// How far ahead a combined loop prefetches: past most long segments, and well within L2.
constexpr std::int64_t kCombinedLeadBytes = 128 << 10;

// The temporary scratch slots. The first two are live only within one call, and together they can
// hold a reducer's state.
enum Temporary : std::uint8_t { kWidened, kOneColumn, kEqualOffsets, kScanTotals, kPassCache };

static_assert(kMaxHeadedWidth <= kTileElements, "a column tile never cuts a head");

int first_transposer_slot(std::int64_t pass_cache_elements) {
  return kPassCache + (pass_cache_elements > 0 ? kPassCacheSlots : 0);
}

int transposer_slots(const SegmentLaunch& launch) {
  int slots = 0;
  for (int slot = 0; slot < std::ssize(launch.inputs); ++slot) {
    if (Transposer::suits(launch, slot)) slots += Transposer::kScratchSlots;
  }
  return slots;
}

// The narrow reductions take a segment at a time, which short ones do not repay. Nor do wide rows,
// a tile at a time. The broadcasts take no narrow elements, and argmax takes them only at width 1.
bool suits_narrow_lanes(const SegmentLaunch& launch, const Plan& plan) {
  constexpr std::int64_t kLeastMeanLength = 32;
  const auto is_narrow_fold = [](const KernelCall& call) { return call.narrow != nullptr; };
  if (launch.total() < kLeastMeanLength * launch.count ||
      std::ranges::none_of(plan.whole, is_narrow_fold)) {
    return false;
  }
  const bool is_wide = launch.width > 1;
  if (is_wide && (launch.width < kWideRow || !plan.only_reduces)) return false;
  return std::ranges::all_of(plan.whole, [&](const KernelCall& call) {
    if (is_wide && call.narrow != nullptr && call.stateful != nullptr) return false;
    if (call.action != Action::load || call.size >= 4) return true;
    const SegmentOperand& input = launch.inputs[call.slot];
    return input.is_plain_rows() && !(is_wide && input.strides);
  });
}

// In rows of these widths, a long segment's accumulators are one row.
bool suits_combined_loops(const SegmentLaunch& launch) {
  if (launch.width == 1) return !suits_chains(launch);
  return launch.width >= kMinAccumulators && launch.width % kWideRow == 0;
}

}  // namespace

SegmentTiling::SegmentTiling(std::int64_t width) : width(width), tile_columns(width) {
  if (width > kTileElements) {
    column_tiles = divide_up(width, kTileElements);
    tile_columns = divide_up(width, column_tiles * kMinAccumulators) * kMinAccumulators;
  }
  while (accumulator_rows * width < kMinAccumulators) accumulator_rows *= 2;
  tile_rows = (kTileElements / tile_columns) & -accumulator_rows;
  chunk_rows = kTermsPerAccumulator * accumulator_rows;
  short_rows = width == 1 || (accumulator_rows == 1 && column_tiles == 1) ? chunk_rows : tile_rows;
}

Range SegmentTiling::column_tile(std::int64_t index) const {
  return {index * tile_columns, std::min(width, (index + 1) * tile_columns)};
}

const Plan& plan_for(const SegmentLaunch& launch) {
  const Plan& plan = plan_of(launch.program);
  if (plan.narrow && suits_narrow_lanes(launch, *plan.narrow)) return *plan.narrow;
  if (plan.combined && suits_combined_loops(launch)) return *plan.combined;
  // The fused kernel sums in row order, which matches the plain reduction only for wide rows.
  if (!plan.weighted || launch.width < kWideRow) return plan;
  const SegmentOperand& a = launch.inputs[plan.factors[0]];
  const SegmentOperand& b = launch.inputs[plan.factors[1]];
  const std::int64_t heads = std::max(a.heads, b.heads);
  const std::int64_t head_bytes =
      launch.width / heads * size_of(launch.program.inputs[plan.factors[0]]);
  const bool suits = a.along == Along::row && b.along == Along::row && !a.strides && !b.strides &&
                     a.has_columns != b.has_columns && (heads == 1 || head_bytes % kLineBytes == 0);
  return suits ? *plan.weighted : plan;
}

bool writes_output(const KernelCall& combined, std::int64_t width) {
  return combined.combination->is_only_stored && width > 1;
}

SegmentTile::SegmentTile(const SegmentLaunch& launch, const SegmentTiling& tiling, const Plan& plan)
    : launch_(launch),
      tiling_(tiling),
      factors_(plan.factors),
      first_is_cotangent_(plan.first_is_cotangent),
      pass_cache_elements_(launch.max_length() > tiling.tile_rows ? plan.pass_cache_elements : 0),
      frame_(plan, launch.scalars,
             first_transposer_slot(pass_cache_elements_) + transposer_slots(launch)),
      has_chains_(&plan == &plan_of(launch.program) && suits_chains(launch)) {
  int next_slot = first_transposer_slot(pass_cache_elements_);
  for (int slot = 0; slot < std::ssize(launch.inputs); ++slot) {
    if (!Transposer::suits(launch, slot)) continue;
    transposers_.emplace_back(launch, slot, frame_.temporary(next_slot));
    next_slot += Transposer::kScratchSlots;
  }
}

void SegmentTile::set_segments(Range segments) {
  first_segment_ = segments.begin;
  first_row_ = start_of(launch_, segments.begin);
  first_position_ = 0;
  continue_scan({});
  rows_ = start_of(launch_, segments.end) - first_row_;
  if (launch_.segments != nullptr) {
    const auto* offsets = static_cast<const std::int64_t*>(launch_.segments->offsets->data);
    run_ = {offsets + segments.begin, segments.size(), launch_.max_length()};
    return;
  }
  auto* offsets = reinterpret_cast<std::int64_t*>(frame_.temporary(kEqualOffsets));
  for (; equal_offsets_made_ <= segments.size(); ++equal_offsets_made_) {
    offsets[equal_offsets_made_] = equal_offsets_made_ * launch_.length;
  }
  run_ = {offsets, segments.size(), launch_.length};
}

void SegmentTile::set_rows(std::int64_t segment, Range positions) {
  first_segment_ = segment;
  first_row_ = start_of(launch_, segment) + positions.begin;
  first_position_ = positions.begin;
  rows_ = positions.size();
  part_offsets_[1] = rows_;
  run_ = {part_offsets_.data(), 1};
}

void SegmentTile::run(const KernelCalls& calls) {
  if (!has_chains_) return frame_.run(calls, *this);
  const auto [found, is_new] = stages_.try_emplace(&calls);
  if (is_new) found->second = stages_of(launch_, calls);
  for (const Stage& stage : found->second) {
    frame_.run(stage.calls, *this);
    if (!stage.chain.empty()) run_chain(stage.chain);
  }
}

void SegmentTile::run_chain(const std::vector<Link>& links) {
  chain_steps_.resize(links.size());
  for (std::size_t i = 0; i < links.size(); ++i) chain_steps_[i] = step_for(links[i]);
  kernels_.chain.run(chain_steps_.data(), std::ssize(links), run_.count, rows_ / run_.count);
}

ChainStep SegmentTile::step_for(const Link& link) {
  const std::int64_t length = std::min(rows_, launch_.length);
  const auto reading = [&link](const std::byte* data, bool is_array, std::int64_t pitch) {
    return ChainStep{link.code + (is_array ? 0 : 1), const_cast<std::byte*>(data), pitch};
  };
  if (link.code == ChainStep::kSquare) return {link.code};
  if (link.code == ChainStep::kPrefetch) {
    const std::int64_t next = std::min(first_row_ + rows_, launch_.total() - rows_);
    return reading(input(link.call->slot) + next * link.call->size, true, length);
  }
  if (link.code > ChainStep::kSquare) {
    const KernelCall& call = *link.call;
    std::byte* to = call.output >= 0 || call.cached ? destination(call) : nullptr;
    if (to == nullptr) to = frame_.scratch(call.scratch_offset);
    if (call.value >= 0) frame_.set_value(call.value, to);
    return {link.code, to, link.code == ChainStep::kStore ? length : 1};
  }
  if (link.call == nullptr) {
    const ValueRef& operand = frame_.operand(link.value);
    const bool is_array = operand.mask == ValueRef::kArray;
    return reading(operand.data, is_array, is_array ? length : 0);
  }
  if (link.call->action == Action::broadcast_rows) {
    return reading(frame_.value(link.call->args[0]), false, 1);
  }
  const std::byte* data = input(link.call->slot);
  switch (launch_.inputs[link.call->slot].along) {
    case Along::position: return reading(data + first_position_ * link.call->size, true, 0);
    case Along::segment: return reading(data + first_segment_ * link.call->size, false, 1);
    default: return reading(data, false, 0);
  }
}

void SegmentTile::continue_scan(ScanState state, std::byte* products) {
  scan_state_ = state;
  scan_products_ = products;
}

bool SegmentTile::streams(const KernelCall& call) const {
  const std::int64_t rows = call.level == Level::row ? launch_.total() : launch_.count;
  return rows * launch_.width * call.size >= kStreamedBytes;
}

std::byte* SegmentTile::output_address(int slot, const KernelCall& call) const {
  const std::int64_t row = call.level == Level::row ? first_row_ : first_segment_;
  return launch_.outputs[slot].address() + (row * launch_.width + columns_.begin) * call.size;
}

std::byte* SegmentTile::pass_cache_address(const KernelCall& call) const {
  return frame_.temporary(kPassCache) + call.slot * pass_cache_elements_ +
         first_position_ * columns_.size() * call.size;
}

std::byte* SegmentTile::destination(const KernelCall& call) const {
  if (call.cached) return pass_cache_address(call);
  return streams(call) ? nullptr : output_address(call.output, call);
}

void SegmentTile::perform(const KernelCall& call, std::byte* scratch) {
  if (call.weighted != nullptr) return sum_weighted(call, scratch);
  switch (call.action) {
    case Action::load: return frame_.set_value(call.value, load(call, scratch));
    case Action::broadcast_rows: return broadcast_rows(call, scratch);
    case Action::reduce: return reduce(call, scratch);
    case Action::accumulate: return accumulate(call, scratch);
    case Action::combined: return run_combined(call, scratch);
    case Action::scan: return scan(call, scratch);
    case Action::load_cached: return frame_.set_value(call.value, pass_cache_address(call));
    case Action::store:
      return frame_.write(output_address(call.slot, call), frame_.value(call.args[0]),
                          elements(call.level) * call.size, streams(call));
    default: return frame_.set_value(call.value, count(call, scratch));
  }
}

// Up to three stages, each only if needed: widen a small dtype, broadcast rows, and broadcast a
// column. The last one writes to `scratch`.
const std::byte* SegmentTile::load(const KernelCall& call, std::byte* scratch) {
  const SegmentOperand& input = launch_.inputs[call.slot];
  const std::int64_t rows = rows_of(call.level);
  if (rows == 0) return scratch;
  if (input.is_gathered()) return gather(call, scratch);
  if (input.strides) return load_strided(call, scratch);

  std::int64_t first = 0;     // The first row to read,
  std::int64_t distinct = 1;  // and how many there are.
  if (input.along == Along::row) {
    first = first_row_;
    distinct = rows_;
  } else if (input.along == Along::segment) {
    first = first_segment_;
    distinct = run_.count;
  } else if (input.along == Along::position) {
    first = first_position_;
    distinct = rows_ / run_.count;
  }
  const bool broadcasts_rows = input.along == Along::segment && call.level == Level::row;
  const bool repeats = broadcasts_rows || distinct != rows;
  const bool broadcasts_columns = !input.has_columns;

  const std::int64_t width = broadcasts_columns ? input.heads : columns_.size();
  const std::int64_t offset =
      broadcasts_columns ? first * width : first * launch_.width + columns_.begin;
  const int size = size_of(launch_.program.inputs[call.slot]);
  const std::byte* from = input.memory.address() + offset * size;
  if (input.along == Along::row && !broadcasts_columns) read_ahead(call.slot, from, size);

  std::byte* unbroadcast = broadcasts_columns ? frame_.temporary(kOneColumn) : scratch;
  const CopyKernels& copies = kernels_.of_size[call.size];
  if (call.convert != nullptr) {
    std::byte* widened = repeats ? frame_.temporary(kWidened) : unbroadcast;
    call.convert(widened, from, distinct * width);
    from = widened;
  }
  if (broadcasts_rows) {
    copies.broadcast_rows(unbroadcast, from, run_, width);
  } else if (repeats) {
    // Treat the distinct rows as one long row, and broadcast that over a single segment.
    const std::array<std::int64_t, 2> times = {0, rows / distinct};
    copies.broadcast_rows(unbroadcast, from, {times.data(), 1}, distinct * width);
  }
  if (repeats) from = unbroadcast;
  if (!broadcasts_columns) return from;
  copies.broadcast_columns(scratch, from, rows * input.heads, columns_.size() / input.heads);
  return scratch;
}

const std::byte* SegmentTile::load_strided(const KernelCall& call, std::byte* scratch) {
  const Range rows = {first_row_, first_row_ + rows_};
  const std::byte* in_order = nullptr;
  const auto transposer = std::ranges::find(transposers_, call.slot, &Transposer::slot);
  if (transposer != transposers_.end()) {
    in_order = transposer->read(rows, columns_, first_row_ - first_position_);
  } else {
    std::byte* stored = call.convert != nullptr ? frame_.temporary(kWidened) : scratch;
    copy_strided(stored, columns_.size(), launch_, call.slot, rows, columns_);
    in_order = stored;
  }
  if (call.convert == nullptr) return in_order;
  call.convert(scratch, in_order, elements(Level::row));
  return scratch;
}

// Each id selects one row, or else all of one segment's rows that lie in this tile.
const std::byte* SegmentTile::gather(const KernelCall& call, std::byte* scratch) {
  const SegmentOperand& input = launch_.inputs[call.slot];
  const std::int64_t size = size_of(launch_.program.inputs[call.slot]);
  const bool by_row = input.along == Along::row;
  const std::int64_t first = by_row ? first_row_ : first_segment_;
  const std::int64_t id_count = by_row ? rows_ : run_.count;
  const std::int64_t later = (by_row ? launch_.total() : launch_.count) - first - id_count;
  const std::int64_t skipped = (by_row ? 0 : first_position_ * launch_.width) + columns_.begin;
  const RowStrides strides =
      input.strides.value_or(RowStrides{(by_row ? 1 : launch_.length) * launch_.width, 1});
  const TableRows table = {input.memory.address() + skipped * strides.column * size,
                           strides.row * size, rows_ / id_count * columns_.size() * size};
  const auto* ids = reinterpret_cast<const std::int64_t*>(input.ids.address()) + first;

  const std::byte* from = nullptr;
  std::byte* stored = call.convert != nullptr ? frame_.temporary(kWidened) : scratch;
  if (strides.column != 1) {
    gather_strided_rows(stored, table, static_cast<int>(size), strides.column, ids, id_count);
    from = stored;
  } else if (!by_row && id_count == 1 && *ids >= 0) {
    from = table.data + *ids * table.pitch;
    frame_.read_ahead().follow(call.slot, from, table.bytes);
  } else {
    gather_rows(stored, table, ids, id_count, later);
    from = stored;
  }
  if (call.convert == nullptr) return from;
  call.convert(scratch, from, elements(Level::row));
  return scratch;
}

void SegmentTile::read_ahead(int input, const std::byte* tile, int size) {
  const std::int64_t row_bytes = launch_.width * size;
  if (launch_.total() * row_bytes < ReadAhead::kLargeBytes) return;
  const std::int64_t lead =
      tiling_.column_tiles == 1 ? ReadAhead::kLeadBytes : columns_.size() * size;
  frame_.read_ahead().follow(input, tile, rows_ * row_bytes, lead);
}

// Positions, lengths or segment indices.
const std::byte* SegmentTile::count(const KernelCall& call, std::byte* scratch) const {
  std::byte* column = columns_.size() == 1 ? scratch : frame_.temporary(kOneColumn);
  if (call.action == Action::position) {
    kernels_.positions(column, run_, first_position_);
  } else if (call.action == Action::segment) {
    const std::array<std::int64_t, 2> all = {0, run_.count};
    kernels_.positions(column, {all.data(), 1}, first_segment_);
  } else {
    const auto* starts = reinterpret_cast<const std::byte*>(run_.offsets);
    const ValueRef args[] = {{starts + call.size, ValueRef::kArray}, {starts, ValueRef::kArray}};
    constexpr int kSubtract = static_cast<int>(Op::subtract);
    kernels_.apply[kSubtract][static_cast<int>(DType::int64)](column, args, run_.count);
  }
  if (column != scratch) {
    kernels_.of_size[call.size].broadcast_columns(scratch, column, rows_of(call.level),
                                                  columns_.size());
  }
  return scratch;
}

void SegmentTile::broadcast_rows(const KernelCall& call, std::byte* scratch) {
  const std::byte* from = frame_.value(call.args[0]);
  if (run_.count == 1 && rows_ == 1) return frame_.set_value(call.value, from);
  if (call.as_operand && columns_.size() == 1) {
    return frame_.set_uniform(call, frame_.first_element(call.args[0], call.size));
  }
  kernels_.of_size[call.size].broadcast_rows(scratch, from, run_, columns_.size());
  frame_.set_value(call.value, scratch);
}

void SegmentTile::reduce(const KernelCall& call, std::byte* to) {
  const std::byte* from = frame_.value(call.args[0]);
  if (call.stateful != nullptr) {
    call.stateful->segments(to, from, run_, columns_.size(), frame_.temporary(kWidened));
  } else {
    (call.narrow != nullptr ? call.narrow : call.reduce)->segments(to, from, run_, columns_.size());
  }
  frame_.set_value(call.value, to);
}

void SegmentTile::accumulate(const KernelCall& call, std::byte* totals) const {
  const std::byte* from = frame_.value(call.args[0]);
  const std::int64_t width = columns_.size();
  if (call.stateful != nullptr) {
    return call.stateful->advance(totals, from, rows_, width, launch_.width,
                                  first_position_ % tiling_.chunk_rows);
  }
  if (call.narrow != nullptr) {
    return call.narrow->accumulate(totals, from, rows_, width, launch_.width);
  }
  const std::int64_t accumulator_rows = tiling_.accumulator_rows;
  const std::int64_t rounds = rows_ >> std::countr_zero<std::uint64_t>(accumulator_rows);
  const std::int64_t whole = rounds * accumulator_rows;
  call.reduce->accumulate(totals, from, rounds, accumulator_rows * width,
                          accumulator_rows * launch_.width);
  if (whole < rows_) {
    call.reduce->accumulate(totals, from + whole * width * call.size, 1, (rows_ - whole) * width,
                            0);
  }
}

// Between them, the loops over a run or a long segment prefetch as many bytes as it has.
std::int64_t SegmentTile::prefetch_lead(const KernelCall& call, bool is_long) const {
  const Combination& combination = *call.combination;
  const std::int64_t row_bytes = launch_.width * call.size;
  if (combination.input < 0 || launch_.total() * row_bytes < ReadAhead::kLargeBytes) return 0;
  if (combination.half < 0) return kCombinedLeadBytes;
  const std::int64_t bytes = (is_long ? length_of(launch_, first_segment_) : rows_) * row_bytes;
  if (bytes > 4 * kCombinedLeadBytes) return 0;  // They would leave the cache before their use.
  return kCombinedLeadBytes + (combination.half * bytes - first_position_ * row_bytes) / 2;
}

void SegmentTile::run_combined(const KernelCall& call, std::byte* to) {
  const Combination& combination = *call.combination;
  CombinedRows given = {.rows = frame_.value(call.args[0]),
                        .operand = call.args[1] >= 0 ? frame_.value(call.args[1]) : nullptr,
                        .width = columns_.size(),
                        .is_long = run_.offsets == part_offsets_.data()};
  given.lead = prefetch_lead(call, given.is_long);
  if (writes_output(call, launch_.width)) {
    to = output_address(call.output, call);
    given.streams = streams(call) && reinterpret_cast<std::uintptr_t>(to) % kLineBytes == 0;
    if (given.streams) frame_.set_streamed();
  }
  if (combination.keeps_results) {
    given.results = to;
    frame_.set_value(call.value, to);
  }
  if (const auto& sum = combination.sum) {
    if (sum->output >= 0) given.sums = destination(*sum);
    if (given.sums == nullptr) given.sums = frame_.scratch(sum->scratch_offset);
    if (sum->value >= 0) frame_.set_value(sum->value, given.sums);
  }
  combination.kernel(given, run_);
}

void SegmentTile::sum_weighted(const KernelCall& call, std::byte* sums) {
  const bool rows_first = launch_.inputs[factors_[0]].has_columns;
  const SegmentOperand& rows = launch_.inputs[factors_[rows_first ? 0 : 1]];
  const SegmentOperand& weights = launch_.inputs[factors_[rows_first ? 1 : 0]];
  WeightedRows given = {
      .rows = rows.memory.address() + columns_.begin * call.size,
      .ids = nullptr,
      .weights = weights.memory.address() + first_row_ * weights.heads * call.size,
      .width = columns_.size(),
      .stride = launch_.width,
      .heads = weights.heads,
      .readable = launch_.total() - first_row_,
      .rows_are_cotangents = first_is_cotangent_ && rows_first,
      .weights_are_cotangents = first_is_cotangent_ && !rows_first};
  if (rows.is_gathered()) {
    given.ids = reinterpret_cast<const std::int64_t*>(rows.ids.address()) + first_row_;
  } else {
    given.rows += first_row_ * launch_.width * call.size;
  }
  if (call.action == Action::accumulate) {
    return call.weighted->accumulate(sums, given, rows_, tiling_.accumulator_rows);
  }
  call.weighted->segments(sums, given, run_);
  frame_.set_value(call.value, sums);
}

void SegmentTile::scan(const KernelCall& call, std::byte* to) {
  const ValueRef* decay = call.args[1] >= 0 ? &frame_.operand(call.args[1]) : nullptr;
  const bool continues = scan_state_.totals != nullptr;
  call.scan->segments(to, frame_.value(call.args[0]), decay, run_, columns_.size(), call.bits != 0,
                      continues ? scan_state_ : ScanState{frame_.temporary(kScanTotals), false});
  if (decay != nullptr && scan_products_ != nullptr) {
    call.scan->multiply(scan_products_, *decay, rows_, columns_.size());
  }
  scan_state_.started = continues;
  frame_.set_value(call.value, to);
}

}  // namespace serrate::detail::cpu
