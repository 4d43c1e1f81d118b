// The tiles of a persistent block. One producer thread leads: it claims a tile only when it has
// issued the last loads of the one before, so the work stays balanced to the end, and posts it for
// the other warps. Lives in shared memory.
#pragma once

#include "../common/work.cuh"
#include "pipeline.cuh"

namespace fab
{

// A Tile is a Work, with whatever else is worth working out once.
template <class Tile>
class WorkQueue
{
  public:
    // `followers` producer threads read it beside the consumer warps.
    FAB_DEVICE void init(int followers) { ring.init(CONSUMER_THREADS + followers); }

    // For each tile that this block gets, calls complete(tile) before it is posted, and then
    // f(tile).
    template <Axis AXIS, class Complete, class F>
    FAB_DEVICE void lead(const fab_args &a, Complete complete, F f)
    {
        int tile = int(blockIdx.x - gridDim.x);
        for (unsigned n = 0;; n++) {
            Barrier &posted = ring.acquire(n);
            Tile &work = slots[ring.buffer(n)];
            const Tiles<AXIS> tiles(a);
            do
                tile = a.tile_counter ? atomicAdd(a.tile_counter, 1) : tile + gridDim.x;
            while (!tiles.locate(work, tile) && tile < tiles.count());
            if (tile >= tiles.count()) {
                work.row = NO_MORE;
                posted.arrive();
                return;
            }
            complete(work);
            posted.arrive();
            f(work);
        }
    }

    // The same tiles, for another producer thread.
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

    Ring<DEPTH> ring;
    Tile slots[DEPTH];
};

} // namespace fab
