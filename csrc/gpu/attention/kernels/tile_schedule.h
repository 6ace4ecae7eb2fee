// Cuts each segment into tiles, counted from its own start, and lists them by the segment's length.
//
// Warps take room in the lists with integer atomics, so the order of the segments varies from run
// to run. No result depends on it. The host never reads the counts.

INLINE int list_for(const TileSizes* sizes, i64 own, i64 streamed) {
  if (larger(own, streamed) <= sizes->short_length) return kShortTiles;
  if (own <= sizes->medium_length) return kMediumTiles;
  return streamed < kHugeLength ? kLongTiles : kHugeTiles;
}

// A thread for each segment. The counts start at 0.
KERNEL list_tiles(const TileScheduleShape shape, BUFFER(const i64, own_offsets),
                  BUFFER(const i64, streamed_offsets), BUFFER(TileCounts, schedule)) {
  OPEN(const i64, own_offsets);
  OPEN(const i64, streamed_offsets);
  OPEN(TileCounts, schedule);
  const i64 thread = block_index() * kBlockThreads + thread_index();
  const i64 index = smaller(thread, shape.count - 1);
  const Segment own = segment_in(own_offsets, shape.own_length, index);
  const Segment streamed = segment_in(streamed_offsets, shape.streamed_length, index);
  const int wanted =
      thread < shape.count ? list_for(&shape.sizes, own.length, streamed.length) : -1;
  TileTask task = {own.start, streamed.start, (int)own.length, (int)streamed.length, 0, (int)index};

  UNROLLED for (int list = 0; list < kTileLists; ++list) {
    const int rows = (int)shape.sizes.rows[list];
    const int tiles = list == wanted ? (task.own_length + rows - 1) / rows : 0;
    if (warp_ballot(tiles > 0) == 0) continue;
    const i64 end = (i64)scan_warp((u64)tiles);
    const i64 taken = lane_index() == kWarp - 1 ? fetch_add(&schedule->counts[list], end) : 0;
    const i64 first = shape.starts[list] + warp_shuffle(i64, taken, kWarp - 1) + end - tiles;
    ROLLED for (int tile = 0; tile < tiles; ++tile) {
      task.first = (shape.last_first ? tiles - 1 - tile : tile) * rows;
      ((GLOBAL TileTask*)(schedule + 1))[first + tile] = task;
    }
  }
}
