// Split-KV for a batch of any lengths: how long the parts should be that the sequences are cut
// into.
//
// Tiles are handed out longest first, so short sequences fill the gaps and few need cutting. Each
// warp tries one size, and estimates when the last tile would end.
#pragma once

#include "block_scan.cuh"
#include "work.cuh"

namespace fab
{

// What one sequence asks of the GPU.
struct Demand {
    int rows, tiles;
    int blocks; // of keys, in one tile
    int parts;
    int time; // of one part, in blocks

    static FAB_DEVICE Demand of(const fab_args &a, Axis axis, int batch, float parts_per_block)
    {
        const Sequence s = Sequence::of(a, batch);
        const int tile_rows = (axis == Axis::KEYS ? a.key_tiles : a.query_tiles).tile_rows;
        const int rows = axis == Axis::KEYS ? s.k_length : s.q_length;
        const int reach = min(a.p.window_left, s.k_length) + min(a.p.window_right, s.q_length);
        const int blocks = ceil_div(min(s.k_length, reach + tile_rows), a.tile_n);
        const int parts = clamp(blocks * parts_per_block, a.split.least_parts, a.split.most_parts);
        // A part's result is written and read again in fp32: 16 rows of it weigh about as a block.
        const int cut = parts > 1 ? 1 + min(rows, tile_rows) * a.pack / FAB_WARP_ROWS : 0;
        return {rows, ceil_div(rows, tile_rows), blocks, parts, ceil_div(blocks, parts) + 1 + cut};
    }

    FAB_DEVICE int slots() const { return tiles * parts; }

    // One of 32 classes of time, three to each doubling, the longest first.
    FAB_DEVICE int rank() const { return max(FAB_WARP - 1 - int(3 * __log2f(time)), 0); }
};

// When the last of the tiles would end, if they were cut so. The whole warp must call.
FAB_DEVICE float estimate_end(const fab_args &a, int sequences, float parts_per_block)
{
    __shared__ unsigned ranks[WARPS][2][FAB_WARP];
    auto &[slots, time] = ranks[threadIdx.x / FAB_WARP];
    slots[lane_id()] = time[lane_id()] = 0;
    __syncwarp();
    float end = 0;
#pragma unroll 1
    for (int batch = lane_id(); batch < sequences; batch += FAB_WARP) {
        const Demand d = Demand::of(a, Axis::QUERIES, batch, parts_per_block);
        atomicAdd(&slots[d.rank()], d.slots());
        atomicAdd(&time[d.rank()], d.slots() * d.time);
        end = fmaxf(end, d.tiles ? d.time : 0);
    }
    __syncwarp();
    // The first wave starts at once. Later tiles of a rank run in waves of their own.
    const float per_worker = __fdividef(a.query_tiles.lanes, a.split.workers);
    const unsigned count = slots[lane_id()], total = time[lane_id()];
    const unsigned started = warp_scan(count, Sum{}), before = warp_scan(total, Sum{}) - total;
    if (count > 0 && started * per_worker > 1.001f)
        end = fmaxf(end, before * per_worker + ceilf(count * per_worker - 0.001f) * total / count);
    return __shfl_sync(ALL_LANES, warp_scan(end, Max{}), FAB_WARP - 1);
}

// The whole block must call, each thread with its own run of the sequences.
FAB_DEVICE float choose_parts_per_block(const fab_args &a, int sequences, Span mine)
{
    static_assert(WARPS > FAB_MOST_PARTS_PER_WORKER);
    float work = 0;
#pragma unroll 1
    for (int batch = mine.begin; batch < mine.end; batch++) {
        const Demand d = Demand::of(a, Axis::QUERIES, batch, 0);
        work += float(d.tiles) * d.blocks;
    }
    const float share = block_sum(work).total * __fdividef(a.query_tiles.lanes, a.split.workers);
    const auto candidate = [&](int parts_per_worker) {
        return fminf(__fdividef(parts_per_worker, fmaxf(share, 1)),
                     __fdividef(1, a.split.least_blocks)) *
               1.0001f; // so that a whole number of parts is not rounded down
    };

    __shared__ float ends[WARPS];
    const int warp = warp_id();
    if (warp <= FAB_MOST_PARTS_PER_WORKER) {
        const float end = estimate_end(a, sequences, candidate(warp));
        if (lane_id() == 0)
            ends[warp] = end;
    }
    __syncthreads();
    int best = 0;
    for (int i = 1; i <= FAB_MOST_PARTS_PER_WORKER; i++)
        best = ends[i] < ends[best] ? i : best;
    return candidate(best);
}

} // namespace fab
