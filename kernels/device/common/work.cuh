// From a tile's number to the sequence, head and rows that it covers (see struct fab_schedule).
#pragma once

#include "sequence.cuh"

namespace fab
{

// What a kernel's tiles run along. A causal mask makes the last queries and the first keys the
// longest tiles, so those go first.
enum class Axis { QUERIES, KEYS };

struct Work {
    Sequence sequence;
    int head; // of keys for a tile of keys; otherwise the first of the tile's query heads
    int row;  // the tile's first, within the sequence
    int part, parts;
    int partial; // its first part's place in fab_args.partial: an entry, or backward a lane
};

// Whether the sequences are so alike that fab_args.even_tiles will do. Each kernel of the call
// finds that for itself, so that none waits for the tile scheduler. Those after `setup` may ask at
// once: it has waited for the caller's kernels before it let them start. The whole warp must call.
FAB_DEVICE bool lengths_are_even(const fab_args &a)
{
    constexpr int TOLERANCE = 16; // as one part in so many
    if (!has(FABATTN_FEATURE_SPLIT) || a.even_tiles.lanes == 0)
        return false;
    const auto length = [&](int batch) { return clamp(a.p.seqused_k[batch], 0, a.p.seqlen_k); };
    const int first = length(0);
    int spread = 0;
#pragma unroll 4
    for (int batch = lane_id(); batch < a.p.batch; batch += FAB_WARP)
        spread = max(spread, abs(length(batch) - first));
    return __all_sync(ALL_LANES, spread <= first / TOLERANCE);
}

// Stands for await_previous_kernel() in an attention kernel, and gives that answer.
FAB_DEVICE bool await_schedule(const fab_args &a)
{
    const bool even = lengths_are_even(a);
    if (even)
        start_next_kernel();
    else
        await_previous_kernel();
    return even;
}

template <Axis AXIS>
class Tiles
{
  public:
    FAB_DEVICE Tiles(const fab_args &args, bool even = false)
        : a(args), s(AXIS == Axis::KEYS ? a.key_tiles
                     : even             ? a.even_tiles
                                        : a.query_tiles),
          slots(s.list ? s.list->count : s.slots)
    {
    }

    FAB_DEVICE int count() const { return s.lanes * slots; }

    // Fills in `w` for tile number `tile`. False if there is no such tile, or it has no row.
    FAB_DEVICE bool locate(Work &w, int tile) const
    {
        if (tile >= count())
            return false;
        unsigned from_end = count() - 1 - tile, lanes_left = s.lanes, width = s.last_section;
        if (from_end >= width * slots) {
            const unsigned section_tiles = s.section * slots;
            from_end -= width * slots;
            lanes_left -= width + from_end / section_tiles * s.section;
            from_end %= section_tiles;
            width = min(lanes_left, unsigned(s.section));
        }
        const unsigned lane = lanes_left - 1 - from_end % width;
        const int slot = AXIS == Axis::KEYS ? slots - 1 - from_end / width : from_end / width;

        w.row = slot * s.tile_rows;
        int batch = AXIS == Axis::KEYS ? place_keys(w, lane) : place_queries(w, lane);
        if (s.list) {
            const fab_slot listed = s.list->slots[slot];
            batch = listed.batch;
            w.row = listed.row;
            if constexpr (SPLITS) {
                w.part = listed.part;
                w.parts = listed.parts;
                w.partial = listed.partial;
            }
        }
        w.sequence = Sequence::of(a, batch);
        return w.row < (AXIS == Axis::KEYS ? w.sequence.k_length : w.sequence.q_length);
    }

  private:
    static constexpr bool SPLITS = AXIS == Axis::QUERIES && (FEATURES & FABATTN_FEATURE_SPLIT);

    const fab_args &a;
    const fab_schedule &s;
    const int slots;

    // These fill in what follows from the lane, and give its sequence.
    FAB_DEVICE int place_queries(Work &w, unsigned lane) const
    {
        const int batch = lane / s.heads / s.parts;
        w.head = first_head(lane % s.heads);
        w.part = lane / s.heads % s.parts;
        w.parts = s.parts;
        w.partial = SPLITS ? batch * a.p.seqlen_q * s.parts : 0;
        return batch;
    }

    FAB_DEVICE int place_keys(Work &w, unsigned lane) const
    {
        w.part = w.partial = 0;
        w.parts = 1;
        if (lane >= s.uncut_lanes) {
            const unsigned cut = (lane - s.uncut_lanes) / s.parts;
            w.part = (lane - s.uncut_lanes) % s.parts;
            w.parts = s.parts;
            w.partial = cut * s.parts;
            lane = s.uncut_lanes + cut;
        }
        w.head = lane % s.heads;
        return lane / s.heads;
    }

    // A group of query heads fills as many packs as it needs.
    FAB_DEVICE int first_head(unsigned index) const
    {
        if constexpr (!SPLITS)
            return index;
        const unsigned packs = divide(a.group + a.pack - 1, a.by_pack);
        return index / packs * a.group + index % packs * a.pack;
    }
};

} // namespace fab
