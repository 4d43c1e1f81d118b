// The tile scheduler: one block reads every sequence's lengths, and lists its tiles. The host never
// reads a length, so a captured CUDA graph stays balanced when they change.
//
// For split-KV it cuts the long sequences into parts of about equal work, and lists the queries
// that `combine` must then put together. Each thread takes a run of sequences.
#pragma once

#include "block_scan.cuh"
#include "work.cuh"

namespace fab
{

class Listing
{
  public:
    FAB_DEVICE Listing(const fab_args &args, int sequences, Axis which)
        : a(args), axis(which), schedule(axis == Axis::KEYS ? a.key_tiles : a.query_tiles),
          mine(Span{0, sequences}.part(threadIdx.x, THREADS))
    {
    }

    FAB_DEVICE void run()
    {
        if (!schedule.list)
            return;
        if (a.split.merges)
            choose_part_size();

        Counts counts = {};
        for (int batch = mine.begin; batch < mine.end; batch++)
            counts.add(demand(batch));
        const Scan<int> slots = block_sum(counts.slots);
        Scan<int> merges = {}, partial = {};
        if (a.split.merges) {
            merges = block_sum(counts.merges);
            partial = block_sum(counts.partial);
        }
        // Only sequences that overlap can pass the room that the host has left.
        const bool fits = unsigned(slots.total) <= unsigned(schedule.slots) &&
                          unsigned(partial.total) <= unsigned(a.split.room);
        if (threadIdx.x == 0) {
            schedule.list->count = fits ? slots.total : 0;
            if (a.split.merges)
                a.split.merges->count = fits ? merges.total : 0;
        }

        Counts next = {slots.before, merges.before, partial.before};
        for (int batch = mine.begin; fits && batch < mine.end; batch++) {
            const Demand d = demand(batch);
            list(batch, d, next);
            next.add(d);
        }
    }

  private:
    // What the longest block may take, over the mean, before cutting pays.
    static constexpr float TOLERANCE = 1.08f;

    struct Demand {
        int rows, tiles, blocks, parts; // blocks of keys are those of one tile
    };

    struct Counts {
        int slots, merges, partial;

        FAB_DEVICE void add(const Demand &d)
        {
            slots += d.tiles * d.parts;
            merges += d.parts > 1 ? d.rows : 0;
            partial += d.parts > 1 ? d.rows * d.parts : 0;
        }
    };

    const fab_args &a;
    const Axis axis;
    const fab_schedule &schedule;
    const Span mine;
    float parts_per_block = 0;

    FAB_DEVICE Demand demand(int batch) const
    {
        const Sequence s = Sequence::of(a, batch);
        const int rows = axis == Axis::KEYS ? s.k_length : s.q_length;
        const int reach = min(a.p.window_left, s.k_length) + min(a.p.window_right, s.q_length);
        const int blocks = ceil_div(min(s.k_length, reach + schedule.tile_rows), a.tile_n);
        const int parts = __float2int_rn(blocks * parts_per_block);
        return {rows, ceil_div(rows, schedule.tile_rows), blocks,
                clamp(parts, a.split.least_parts, a.split.most_parts)};
    }

    FAB_DEVICE void choose_part_size()
    {
        float work = 0;
        int tiles = 0, longest = 0;
        for (int batch = mine.begin; batch < mine.end; batch++) {
            const Demand d = demand(batch);
            work += float(d.tiles) * d.blocks;
            tiles += d.tiles;
            longest = max(longest, d.tiles ? d.blocks : 0);
        }
        const float per_worker = float(schedule.lanes) / a.split.workers;
        const float mean = block_sum(work).total * per_worker;
        const float uncut = ceilf(block_sum(tiles).total * per_worker) * block_max(longest);
        if (uncut > TOLERANCE * mean + a.split.least_blocks)
            parts_per_block = 1 / fmaxf(mean / FAB_TILES_PER_WORKER, a.split.least_blocks);
    }

    FAB_DEVICE void list(int batch, const Demand &d, Counts at) const
    {
        const int16_t parts = d.parts;
        for (int16_t part = 0; part < parts; part++)
            for (int row = 0; row < d.rows; row += schedule.tile_rows)
                schedule.list->slots[at.slots++] = {batch, row, part, parts, at.partial};
        for (int row = 0; parts > 1 && row < d.rows; row++)
            a.split.merges->slots[at.merges++] = {batch, row, 0, parts, at.partial + row * parts};
    }
};

} // namespace fab
