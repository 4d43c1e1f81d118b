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

template <Axis AXIS>
class Tiles
{
  public:
    FAB_DEVICE Tiles(const fab_args &args)
        : a(args), s(AXIS == Axis::KEYS ? a.key_tiles : a.query_tiles),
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
