// From a tile's number to the sequence, head and rows that it covers (see struct fab_schedule).
#pragma once

#include "warming.cuh"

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

// Stands for await_previous_kernel() in an attention kernel, and gives that answer. The last
// SPARE threads would have nothing to do until the first keys came, even with no wait.
template <int SPARE = 0>
FAB_DEVICE bool await_schedule(const fab_args &a)
{
    constexpr int WARMERS = SPARE ? SPARE : THREADS;
    const bool even = lengths_are_even(a);
    if (SPARE ? threadIdx.x >= THREADS - SPARE : !even)
        warm_cache(a, THREADS - 1 - threadIdx.x, WARMERS);
    if (even && blockIdx.x > 0) // one block waits, so that this kernel ends after that one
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
        return tile < count() && enter(w, place(w, tile));
    }

    // Its two halves. This gives the tile's sequence, and reads no memory but the list...
    FAB_DEVICE int place(Work &w, int tile) const
    {
        const auto [lane, slot] = SPLITS && slots == 1 ? Place{unsigned(tile), 0} : order(tile);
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
        return batch;
    }

    // ...and this reads the lengths.
    FAB_DEVICE bool enter(Work &w, int batch) const
    {
        w.sequence = Sequence::of(a, batch);
        return w.row < (AXIS == Axis::KEYS ? w.sequence.k_length : w.sequence.q_length);
    }

  private:
    static constexpr bool SPLITS = AXIS == Axis::QUERIES && (FEATURES & FABATTN_FEATURE_SPLIT);

    const fab_args &a;
    const fab_schedule &s;
    const int slots;

    struct Place {
        unsigned lane;
        int slot;
    };

    FAB_DEVICE Place order(int tile) const
    {
        unsigned from_end = count() - 1 - tile, lanes_left = s.lanes, width = s.last_section;
        if (from_end >= width * slots) {
            const unsigned section_tiles = s.section * slots;
            from_end -= width * slots;
            lanes_left -= width + from_end / section_tiles * s.section;
            from_end %= section_tiles;
            width = min(lanes_left, unsigned(s.section));
        }
        const int slot = AXIS == Axis::KEYS ? slots - 1 - from_end / width : from_end / width;
        return {lanes_left - 1 - from_end % width, slot};
    }

    // These fill in what follows from the lane, and give its sequence.
    FAB_DEVICE int place_queries(Work &w, unsigned lane) const
    {
        const int piece = divide(lane, s.by_heads), batch = divide(piece, s.by_parts);
        w.head = first_head(lane - piece * s.heads);
        w.part = piece - batch * s.parts;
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
        const int packs = divide(a.group + a.pack - 1, a.by_pack);
        const int kv_head = divide(index, a.by_packs);
        return kv_head * a.group + (index - kv_head * packs) * a.pack;
    }
};

} // namespace fab
