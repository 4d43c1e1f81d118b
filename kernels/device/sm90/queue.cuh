// The tiles of a persistent block. One producer thread leads: it claims a tile only when it has
// issued the last loads of the one before, so the work stays balanced to the end, and posts it for
// the other warps, in a cluster also for those of the other block. Lives in shared memory.
#pragma once

#include "../common/work.cuh"
#include "tma.cuh"

namespace fab
{

// A Tile is a Work, with whatever else is worth working out once.
template <class Tile>
class WorkQueue
{
  public:
    // `followers` other threads read it beside the consumer warps.
    FAB_DEVICE void init(int followers) { ring.init(CLUSTER * CONSUMER_THREADS + followers); }

    // For each tile that this block gets, calls complete(tile) before it is posted, and then
    // f(tile). A whole warp may call in a kernel with pages, and its first lane then leads.
    template <Axis AXIS, class Complete, class F>
    FAB_DEVICE void lead(const fab_args &a, bool even, Complete complete, F f)
    {
        int tile = int(blockIdx.x / CLUSTER - gridDim.x / CLUSTER);
        for (unsigned n = 0;; n++) {
            if constexpr (has(FABATTN_FEATURE_PAGED)) {
                if (lane_id() == 0)
                    post<AXIS>(a, even, n, tile, complete);
                __syncwarp(); // lanes that spun at the barrier would starve the first
                if ((*this)[n].row == NO_MORE)
                    return;
            } else if (!post<AXIS>(a, even, n, tile, complete)) {
                return;
            }
            f((*this)[n]);
        }
    }

    // The same tiles, for other threads that do not consume.
    template <class F>
    FAB_DEVICE void follow(F f)
    {
        for (unsigned n = 0; wait(n); n++) {
            f((*this)[n]);
            ring.release(n);
        }
    }

    // Waits for the block's n-th tile. False if there is none.
    FAB_DEVICE bool wait(unsigned n)
    {
        ring.wait(n);
        return (*this)[n].row != NO_MORE;
    }

    // Valid from wait(n) to release(n). Reading it again is cheaper than registers to keep it.
    FAB_DEVICE const Tile &operator[](unsigned n) const { return slots[ring.buffer(n)]; }
    FAB_DEVICE void release(unsigned n) { ring.release(n); }

  private:
    static constexpr int DEPTH = 4, NO_MORE = -1;

    Ring<DEPTH, CLUSTER> ring;
    Tile slots[DEPTH];

    // Claims the next tile that has a row, as the block's n-th. False if there is none.
    template <Axis AXIS, class Complete>
    FAB_DEVICE bool post(const fab_args &a, bool even, unsigned n, int &tile, Complete complete)
    {
        Barrier &posted = ring.acquire(n);
        Tile &work = slots[ring.buffer(n)];
        const Tiles<AXIS> tiles(a, even);
        do
            tile =
                a.tile_counter && !even ? atomicAdd(a.tile_counter, 1) : tile + gridDim.x / CLUSTER;
        while (!tiles.locate(work, tile) && tile < tiles.count());
        const bool more = tile < tiles.count();
        if (more)
            complete(work);
        else
            work.row = NO_MORE;
        ring.publish(unhoisted(n)); // the producer has no register to keep the barrier in
        for (int rank = 1; rank < CLUSTER; rank++)
            send_bytes(rank, uint32_t(__cvta_generic_to_shared(&work)), sizeof(Tile), posted);
        return more;
    }
};

} // namespace fab
