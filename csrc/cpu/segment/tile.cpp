#include "cpu/segment/tile.hpp"

#include <algorithm>
#include <bit>

namespace serrate::detail::cpu {
namespace {

// A running total takes this many values before it is set aside, which bounds its rounding error.
constexpr std::int64_t kChunkStripes = 128;

// The spare homes. The first two are in use only within a step, and together hold a state.
enum Spare : std::uint8_t { kWidened, kOneColumn, kEqualOffsets, kScanTotals, kFirstKept };

static_assert(kMaxHeadedWidth <= kTileElements, "a slab never cuts a head");

int first_transposer_home(std::int64_t kept_elements) {
  return kFirstKept + (kept_elements > 0 ? kKeptHomes : 0);
}

int transposer_homes(const SegmentLaunch& launch) {
  int homes = 0;
  for (int slot = 0; slot < std::ssize(launch.inputs); ++slot) {
    if (Transposer::suits(launch, slot)) homes += Transposer::kHomes;
  }
  return homes;
}

}  // namespace

Geometry::Geometry(std::int64_t width) : width(width), slab_width(width) {
  if (width > kTileElements) {
    slabs = divide_up(width, kTileElements);
    slab_width = divide_up(width, slabs * kStripeElements) * kStripeElements;
  }
  while (stripe_rows * width < kStripeElements) stripe_rows *= 2;
  tile_rows = (kTileElements / slab_width) & -stripe_rows;
  chunk_rows = kChunkStripes * stripe_rows;
  short_rows = width == 1 || (stripe_rows == 1 && slabs == 1) ? chunk_rows : tile_rows;
}

Range Geometry::slab(std::int64_t index) const {
  return {index * slab_width, std::min(width, (index + 1) * slab_width)};
}

const Plan& plan_for(const SegmentLaunch& launch) {
  const Plan& plan = plan_of(launch.program);
  // Narrower rows are not summed one after another.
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

SegmentTile::SegmentTile(const SegmentLaunch& launch, const Geometry& geometry, const Plan& plan)
    : launch_(launch),
      geometry_(geometry),
      factors_(plan.factors),
      first_is_cotangent_(plan.first_is_cotangent),
      kept_elements_(launch.max_length() > geometry.tile_rows ? plan.kept_elements : 0),
      frame_(plan, launch.scalars,
             first_transposer_home(kept_elements_) + transposer_homes(launch)) {
  int home = first_transposer_home(kept_elements_);
  for (int slot = 0; slot < std::ssize(launch.inputs); ++slot) {
    if (!Transposer::suits(launch, slot)) continue;
    transposers_.emplace_back(launch, slot, frame_.spare(home));
    home += Transposer::kHomes;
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
  auto* offsets = reinterpret_cast<std::int64_t*>(frame_.spare(kEqualOffsets));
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

void SegmentTile::run(const Steps& steps) { frame_.run(steps, *this); }

void SegmentTile::continue_scan(ScanState state, std::byte* products) {
  scan_state_ = state;
  scan_products_ = products;
}

bool SegmentTile::streams(const Step& step) const {
  const std::int64_t rows = step.level == Level::row ? launch_.total() : launch_.count;
  return rows * launch_.width * step.size >= kStreamedBytes;
}

std::byte* SegmentTile::place_in_output(int slot, const Step& step) const {
  const std::int64_t row = step.level == Level::row ? first_row_ : first_segment_;
  return launch_.outputs[slot].address() + (row * launch_.width + columns_.begin) * step.size;
}

std::byte* SegmentTile::place_of_kept(const Step& step) const {
  return frame_.spare(kFirstKept) + step.slot * kept_elements_ +
         first_position_ * columns_.size() * step.size;
}

std::byte* SegmentTile::destination(const Step& step) const {
  if (step.kept) return place_of_kept(step);
  return streams(step) ? nullptr : place_in_output(step.output, step);
}

void SegmentTile::perform(const Step& step, std::byte* home) {
  if (step.weighted != nullptr) return sum_weighted(step, home);
  switch (step.action) {
    case Action::load: return frame_.set_value(step.value, load(step, home));
    case Action::spread: return spread(step, home);
    case Action::reduce: return reduce(step, home);
    case Action::accumulate: return accumulate(step, home);
    case Action::scan: return scan(step, home);
    case Action::recall: return frame_.set_value(step.value, place_of_kept(step));
    case Action::store:
      return frame_.write(place_in_output(step.slot, step), frame_.value(step.args[0]),
                          elements(step.level) * step.size, streams(step));
    default: return frame_.set_value(step.value, count(step, home));
  }
}

// Up to three stages, each only if needed: widen a small dtype, repeat rows, and repeat a column.
// The last one writes to `home`.
const std::byte* SegmentTile::load(const Step& step, std::byte* home) {
  const SegmentOperand& input = launch_.inputs[step.slot];
  const std::int64_t rows = rows_of(step.level);
  if (rows == 0) return home;
  if (input.is_gathered()) return gather(step, home);
  if (input.strides) return load_strided(step, home);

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
  const bool spreads = input.along == Along::segment && step.level == Level::row;
  const bool repeats = spreads || distinct != rows;
  const bool stretches = !input.has_columns;

  const std::int64_t width = stretches ? input.heads : columns_.size();
  const std::int64_t offset = stretches ? first * width : first * launch_.width + columns_.begin;
  const int size = size_of(launch_.program.inputs[step.slot]);
  const std::byte* from = input.memory.address() + offset * size;
  if (input.along == Along::row && !stretches) read_ahead(step.slot, from, size);

  std::byte* unstretched = stretches ? frame_.spare(kOneColumn) : home;
  const CopyKernels& copies = kernels_.of_size[step.size];
  if (step.convert != nullptr) {
    std::byte* widened = repeats ? frame_.spare(kWidened) : unstretched;
    step.convert(widened, from, distinct * width);
    from = widened;
  }
  if (spreads) {
    copies.spread(unstretched, from, run_, width);
  } else if (repeats) {
    // Together the distinct rows make one long row, which a single segment repeats.
    const std::array<std::int64_t, 2> times = {0, rows / distinct};
    copies.spread(unstretched, from, {times.data(), 1}, distinct * width);
  }
  if (repeats) from = unstretched;
  if (!stretches) return from;
  copies.stretch(home, from, rows * input.heads, columns_.size() / input.heads);
  return home;
}

const std::byte* SegmentTile::load_strided(const Step& step, std::byte* home) {
  const Range rows = {first_row_, first_row_ + rows_};
  const std::byte* in_order = nullptr;
  const auto transposer = std::ranges::find(transposers_, step.slot, &Transposer::slot);
  if (transposer != transposers_.end()) {
    in_order = transposer->read(rows, columns_, first_row_ - first_position_);
  } else {
    std::byte* stored = step.convert != nullptr ? frame_.spare(kWidened) : home;
    copy_strided(stored, columns_.size(), launch_, step.slot, rows, columns_);
    in_order = stored;
  }
  if (step.convert == nullptr) return in_order;
  step.convert(home, in_order, elements(Level::row));
  return home;
}

// Each id names a piece of the tile: a row, or what the tile has of a segment.
const std::byte* SegmentTile::gather(const Step& step, std::byte* home) {
  const SegmentOperand& input = launch_.inputs[step.slot];
  const std::int64_t size = size_of(launch_.program.inputs[step.slot]);
  const bool by_row = input.along == Along::row;
  const std::int64_t first = by_row ? first_row_ : first_segment_;
  const std::int64_t pieces = by_row ? rows_ : run_.count;
  const std::int64_t later = (by_row ? launch_.total() : launch_.count) - first - pieces;
  const std::int64_t skipped = (by_row ? 0 : first_position_ * launch_.width) + columns_.begin;
  const TableRows table = {input.memory.address() + skipped * size,
                           (by_row ? 1 : launch_.length) * launch_.width * size,
                           rows_ / pieces * columns_.size() * size};
  const auto* ids = reinterpret_cast<const std::int64_t*>(input.ids.address()) + first;

  const std::byte* from = nullptr;
  if (!by_row && pieces == 1 && *ids >= 0) {
    from = table.data + *ids * table.pitch;
    frame_.read_ahead().follow(step.slot, from, table.bytes);
  } else {
    std::byte* stored = step.convert != nullptr ? frame_.spare(kWidened) : home;
    gather_rows(stored, table, ids, pieces, later);
    from = stored;
  }
  if (step.convert == nullptr) return from;
  step.convert(home, from, elements(Level::row));
  return home;
}

void SegmentTile::read_ahead(int input, const std::byte* tile, int size) {
  const std::int64_t row_bytes = launch_.width * size;
  if (launch_.total() * row_bytes < ReadAhead::kLargeBytes) return;
  const std::int64_t lead = geometry_.slabs == 1 ? ReadAhead::kLeadBytes : columns_.size() * size;
  frame_.read_ahead().follow(input, tile, rows_ * row_bytes, lead);
}

// Positions, lengths or segment indices.
const std::byte* SegmentTile::count(const Step& step, std::byte* home) const {
  std::byte* column = columns_.size() == 1 ? home : frame_.spare(kOneColumn);
  if (step.action == Action::position) {
    kernels_.positions(column, run_, first_position_);
  } else if (step.action == Action::segment) {
    const std::array<std::int64_t, 2> all = {0, run_.count};
    kernels_.positions(column, {all.data(), 1}, first_segment_);
  } else {
    const auto* starts = reinterpret_cast<const std::byte*>(run_.offsets);
    const Operand args[] = {{starts + step.size, Operand::kArray}, {starts, Operand::kArray}};
    constexpr int kSubtract = static_cast<int>(Op::subtract);
    kernels_.apply[kSubtract][static_cast<int>(DType::int64)](column, args, run_.count);
  }
  if (column != home) {
    kernels_.of_size[step.size].stretch(home, column, rows_of(step.level), columns_.size());
  }
  return home;
}

void SegmentTile::spread(const Step& step, std::byte* home) {
  const std::byte* from = frame_.value(step.args[0]);
  if (run_.count == 1 && rows_ == 1) return frame_.set_value(step.value, from);
  if (step.as_operand && columns_.size() == 1) {
    return frame_.set_uniform(step, frame_.first_element(step.args[0], step.size));
  }
  kernels_.of_size[step.size].spread(home, from, run_, columns_.size());
  frame_.set_value(step.value, home);
}

void SegmentTile::reduce(const Step& step, std::byte* to) {
  const std::byte* from = frame_.value(step.args[0]);
  if (step.stateful != nullptr) {
    step.stateful->segments(to, from, run_, columns_.size(), frame_.spare(kWidened));
  } else {
    step.reduce->segments(to, from, run_, columns_.size());
  }
  frame_.set_value(step.value, to);
}

void SegmentTile::accumulate(const Step& step, std::byte* totals) const {
  const std::byte* from = frame_.value(step.args[0]);
  const std::int64_t width = columns_.size();
  if (step.stateful != nullptr) {
    return step.stateful->advance(totals, from, rows_, width, launch_.width,
                                  first_position_ % geometry_.chunk_rows);
  }
  const std::int64_t stripe_rows = geometry_.stripe_rows;
  const std::int64_t stripes = rows_ >> std::countr_zero<std::uint64_t>(stripe_rows);
  const std::int64_t whole = stripes * stripe_rows;
  step.reduce->accumulate(totals, from, stripes, stripe_rows * width, stripe_rows * launch_.width);
  if (whole < rows_) {
    step.reduce->accumulate(totals, from + whole * width * step.size, 1, (rows_ - whole) * width,
                            0);
  }
}

void SegmentTile::sum_weighted(const Step& step, std::byte* sums) {
  const bool rows_first = launch_.inputs[factors_[0]].has_columns;
  const SegmentOperand& rows = launch_.inputs[factors_[rows_first ? 0 : 1]];
  const SegmentOperand& weights = launch_.inputs[factors_[rows_first ? 1 : 0]];
  WeightedRows given = {
      .rows = rows.memory.address() + columns_.begin * step.size,
      .ids = nullptr,
      .weights = weights.memory.address() + first_row_ * weights.heads * step.size,
      .width = columns_.size(),
      .stride = launch_.width,
      .heads = weights.heads,
      .readable = launch_.total() - first_row_,
      .rows_are_cotangents = first_is_cotangent_ && rows_first,
      .weights_are_cotangents = first_is_cotangent_ && !rows_first};
  if (rows.is_gathered()) {
    given.ids = reinterpret_cast<const std::int64_t*>(rows.ids.address()) + first_row_;
  } else {
    given.rows += first_row_ * launch_.width * step.size;
  }
  if (step.action == Action::accumulate) {
    return step.weighted->accumulate(sums, given, rows_, geometry_.stripe_rows);
  }
  step.weighted->segments(sums, given, run_);
  frame_.set_value(step.value, sums);
}

void SegmentTile::scan(const Step& step, std::byte* to) {
  const Operand* decay = step.args[1] >= 0 ? &frame_.operand(step.args[1]) : nullptr;
  const bool continues = scan_state_.totals != nullptr;
  step.scan->segments(to, frame_.value(step.args[0]), decay, run_, columns_.size(), step.bits != 0,
                      continues ? scan_state_ : ScanState{frame_.spare(kScanTotals), false});
  if (decay != nullptr && scan_products_ != nullptr) {
    step.scan->multiply(scan_products_, *decay, rows_, columns_.size());
  }
  scan_state_.started = continues;
  frame_.set_value(step.value, to);
}

}  // namespace serrate::detail::cpu
