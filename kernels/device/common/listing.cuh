// The tile scheduler: one block reads every sequence's lengths, and lists its tiles. The host never
// reads a length, so a captured CUDA graph stays balanced when they change.
//
// For split-KV it cuts the long sequences (see cutting.cuh), and lists the queries that `combine`
// must then put together. Each thread takes a run of sequences.
#pragma once

#include "cutting.cuh"

namespace fab
{

// With split-KV, a sequence that has one tile of queries is decoding, and is bound by memory. Such
// tiles go longest first. The others are bound by arithmetic and share their keys, so they keep
// their order, and are spread among the first half of the decoding ones to run beside them.
struct TileOrder {
    unsigned decoding, others;

    FAB_DEVICE int count() const { return decoding + others; }

    // Indices in the list, which is taken from its end.
    FAB_DEVICE int of_decoding(unsigned i) const
    {
        return count() - 1 - i - (i < mixed() && others > 0 ? i * others / mixed() : others);
    }

    FAB_DEVICE int of_other(unsigned listed) const
    {
        const unsigned i = others - 1 - listed;
        return count() - 1 - i - (mixed() > 0 ? ceil_div((i + 1) * mixed(), others) : 0);
    }

  private:
    static constexpr unsigned MOST_MIXED = 1 << 15; // keeps the products in 32 bits

    FAB_DEVICE unsigned mixed() const { return count() < MOST_MIXED ? decoding / 2 : 0; }
};

class Listing
{
  public:
    FAB_DEVICE Listing(const fab_args &args, int sequence_count, Axis which)
        : a(args), sequences(sequence_count), axis(which),
          schedule(axis == Axis::KEYS ? a.key_tiles : a.query_tiles),
          mine(Span{0, sequences}.part(threadIdx.x, THREADS))
    {
    }

    FAB_DEVICE void run()
    {
        if (!schedule.list)
            return;
        if (threadIdx.x < FAB_WARP)
            ranked()[threadIdx.x] = 0;
        if (a.split.merges && a.split.least_parts < a.split.most_parts)
            parts_per_block = choose_parts_per_block(a, sequences, mine);
        __syncthreads();

        Counts counts = {};
#pragma unroll 1
        for (int batch = mine.begin; batch < mine.end; batch++) {
            const Demand d = Demand::of(a, axis, batch, parts_per_block);
            counts = counts + counts_of(d);
            if (decodes(d))
                atomicAdd(&ranked()[d.rank()], d.parts);
        }
        const Scan<Counts> scan = block_sum(counts);
        const TileOrder order = {a.split.merges ? start_ranks() : 0, unsigned(scan.total.others)};
        // Only sequences that overlap can pass the room that the host has left.
        const bool fits = unsigned(order.count()) <= unsigned(schedule.slots) &&
                          unsigned(scan.total.partial) <= unsigned(a.split.room);
        if (threadIdx.x == 0) {
            schedule.list->count = fits ? order.count() : 0;
            if (a.split.merges)
                a.split.merges->count = fits ? scan.total.merges : 0;
        }

        Counts next = scan.before;
#pragma unroll 1
        for (int batch = mine.begin; fits && batch < mine.end; batch++) {
            const Demand d = Demand::of(a, axis, batch, parts_per_block);
            list(batch, d, next, order);
            next = next + counts_of(d);
        }
    }

  private:
    struct Counts {
        int others, merges, partial;

        FAB_DEVICE Counts operator+(Counts c) const
        {
            return {others + c.others, merges + c.merges, partial + c.partial};
        }
    };

    const fab_args &a;
    const int sequences;
    const Axis axis;
    const fab_schedule &schedule;
    const Span mine;
    float parts_per_block = 0;

    // For each rank, its decoding tiles; and then the place of the next.
    static FAB_DEVICE unsigned *ranked()
    {
        __shared__ unsigned counts[FAB_WARP];
        return counts;
    }

    // Turns those counts into places, and gives their sum.
    static FAB_DEVICE unsigned start_ranks()
    {
        const unsigned count = ranked()[lane_id()], end = warp_scan(count, Sum{});
        __syncthreads();
        if (threadIdx.x < FAB_WARP)
            ranked()[threadIdx.x] = end - count;
        __syncthreads();
        return __shfl_sync(ALL_LANES, end, FAB_WARP - 1);
    }

    FAB_DEVICE bool decodes(const Demand &d) const
    {
        return a.split.merges && d.tiles == 1;
    }

    FAB_DEVICE Counts counts_of(const Demand &d) const
    {
        const int cut_rows = d.parts > 1 ? d.rows : 0;
        return {decodes(d) ? 0 : d.slots(), cut_rows, cut_rows * d.parts};
    }

    FAB_DEVICE void list(int batch, const Demand &d, Counts at, TileOrder order) const
    {
        fab_slot *const slots = schedule.list->slots;
        const int16_t parts = d.parts;
        const unsigned place = decodes(d) ? atomicAdd(&ranked()[d.rank()], parts) : 0;
#pragma unroll 1
        for (int16_t part = 0; part < parts; part++) {
            if (decodes(d))
                slots[order.of_decoding(place + part)] = {batch, 0, part, parts, at.partial};
            for (int row = 0; !decodes(d) && row < d.rows; row += schedule.tile_rows)
                slots[order.of_other(at.others++)] = {batch, row, part, parts, at.partial};
        }
        for (int row = 0; parts > 1 && row < d.rows; row++)
            a.split.merges->slots[at.merges++] = {batch, row, 0, parts, at.partial + row * parts};
    }
};

} // namespace fab
