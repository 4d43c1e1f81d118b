// How tiles of keys put dQ together, with no pass over memory before or after them.
//
// Of the tiles of keys that meet a tile of queries, the first stores its share as fp32 sums, the
// next ones add theirs, and the last reads the sums, adds its own and writes dQ. So the middle ones
// wait for the first, and the last for them all. They take their places as they come, which keeps
// those waits short. In a deterministic run they go in their own order, each after all before it;
// tiles are handed out by a counter, so one that is waited for has always started. Without turns,
// all of them add, between the passes of `prepare` and `finish`.
//
// Each of those steps takes a trip to L2, so producer threads take them: one waits for the turns,
// and one for each warpgroup sends its piece on and tells the other blocks.
#pragma once

#include "../common/gradients.cuh"
#include "queue.cuh"
#include "tma.cuh"

namespace fab
{

struct Share {
    int head, block; // of queries
    int turn;        // its index, or NO_TURN
    int strip, rows; // its first in the sums, and how many are real
    bool first, last;
};

// A block's shares of dQ, counted over its whole life. Lives in shared memory.
class ShareQueue
{
  public:
    FAB_DEVICE void init()
    {
        allowed.init(CONSUMERS);
        for (int i = 0; i < CONSUMERS; i++) {
            delivered[i].init(WARPGROUP_THREADS);
            drained[i].init(1);
        }
    }

    // Allows a tile's shares, from n, as their turns come, and moves n on.
    template <bool STAGED>
    FAB_DEVICE void admit(const fab_args &a, const Work &w, unsigned &n)
    {
        for (QueryWalk walk(a, w); !walk.done(); walk.advance(), n++) {
            Barrier &posted = allowed.acquire(n);
            Share &share = slots[allowed.buffer(n)];
            share.head = walk.head;
            share.block = walk.block;
            share.strip = strip_of(a, w.sequence, walk.head, walk.block * TILE_M, TILE_N);
            share.rows = w.sequence.q_length - walk.block * TILE_M;
            await_turn(a, w, share);
            if (STAGED && a.dq.turns)
                order_with_tma();
            posted.arrive();
        }
    }

    FAB_DEVICE void close(unsigned n)
    {
        Barrier &posted = allowed.acquire(n);
        slots[allowed.buffer(n)].head = NO_MORE;
        posted.arrive();
    }

    // Serves one warpgroup. If that has STAGED its pieces, send(share, n) starts their stores.
    template <bool STAGED, class Send>
    FAB_DEVICE void forward(const fab_args &a, int warpgroup, Send send)
    {
        for (unsigned n = 0; wait(n).head != NO_MORE; n++) {
            const Share share = slots[allowed.buffer(n)];
            delivered[warpgroup].wait(n);
            allowed.release(n);
            if constexpr (STAGED) {
                if (!share.last)
                    send(share, n);
                await_store_buffers();
                drained[warpgroup][n].arrive();
            }
            if (share.turn != NO_TURN) {
                await_stores();
                take_turn(a, share.turn);
            }
        }
        await_stores();
    }

    // Valid until the warpgroup has delivered it.
    FAB_DEVICE const Share &wait(unsigned n)
    {
        allowed.wait(n);
        return slots[allowed.buffer(n)];
    }

    // Each consumer thread, when it has done its part of share n, even if that is nothing.
    FAB_DEVICE void deliver(int warpgroup, unsigned n) { delivered[warpgroup][n].arrive(); }

    // Until what the warpgroup staged for share n has been read.
    FAB_DEVICE void await_drain(int warpgroup, unsigned n) { drained[warpgroup].wait(n); }

  private:
    static constexpr int DEPTH = 4, NO_MORE = -1, NO_TURN = -1;

    Ring<DEPTH> allowed;
    Signal<DEPTH> delivered[CONSUMERS], drained[CONSUMERS];
    Share slots[DEPTH];

    static FAB_DEVICE void await_turn(const fab_args &a, const Work &w, Share &share)
    {
        const Span keys = key_tiles(a, w.sequence, share.block);
        share.turn = NO_TURN;
        share.first = share.last = a.dq.turns ? keys.size() == 1 : !has_sums(w.sequence, TILE_N);
        if (share.last || !a.dq.turns)
            return;
        const int turn = turn_of(a, w.sequence, share.head, share.block, TILE_M);
        fab_turns seen = {int(unsigned(w.row) / TILE_N) - keys.begin, 0};
        if (!a.p.deterministic)
            seen = take_place(a, turn);
        const bool last = seen.places == keys.size() - 1;
        share.first = seen.places == 0;
        share.last = last;
        share.turn = last ? NO_TURN : turn;
        // Each warpgroup counts for itself. Nobody adds before both have stored.
        const int needed =
            CONSUMERS * (last || a.p.deterministic ? seen.places : min(seen.places, 1));
        while (seen.done < needed)
            seen.done = turns_taken(a, turn);
    }

    // Gives the counts before it, both in one trip.
    static FAB_DEVICE fab_turns take_place(const fab_args &a, int turn)
    {
        uint64_t both;
        asm volatile("atom.acquire.gpu.global.add.u64 %0, [%1], 1;"
                     : "=l"(both)
                     : "l"(&a.dq.turns[turn])
                     : "memory");
        return {int(both), int(both >> 32)};
    }
};

// A warp's piece of each share: 16 rows and COLUMNS columns of a tile of queries.
template <int COLUMNS>
struct SharePiece {
    static constexpr int GROUPS = COLUMNS / 8, BYTES = 16 * COLUMNS * sizeof(float);

    const fab_args &a;
    const int row, column;

    // Any but the last goes to the sums from registers.
    FAB_DEVICE void add(const Share &share, Fragment<COLUMNS> &f) const
    {
        if (!is_real(share))
            return;
        float4 *to = opaque(sums(share) + lane_id());
        if (share.first) {
            FAB_UNROLL
            for (int group = 0; group < GROUPS; group++)
                if (8 * group < columns())
                    __stcg(to + group * FAB_WARP, f.vector(group));
        } else {
            FAB_UNROLL
            for (int group = 0; group < GROUPS; group++)
                if (8 * group < columns())
                    add_vector(to + group * FAB_WARP, f.vector(group));
        }
    }

    // Or into BYTES of shared memory...
    FAB_DEVICE void stage(Fragment<COLUMNS> &f, uint32_t buffer) const
    {
        FAB_UNROLL
        for (int group = 0; group < GROUPS; group++)
            shared_object<float4>(buffer + 16 * (group * FAB_WARP + lane_id())) = f.vector(group);
    }

    // ...from where a producer thread sends it on.
    FAB_DEVICE void send(const Share &share, uint32_t buffer) const
    {
        const int bytes = min(columns(), COLUMNS) * (BYTES / COLUMNS);
        if (is_real(share) && share.first)
            store_bytes(sums(share), buffer, bytes);
        else if (is_real(share))
            add_floats(sums(share), buffer, bytes);
    }

    FAB_DEVICE void finish(const Work &w, const Share &share, Fragment<COLUMNS> &f) const
    {
        if (!is_real(share))
            return;
        if (!share.first) {
            const float4 *from = opaque(sums(share) + lane_id());
            FAB_UNROLL
            for (int group = 0; group < GROUPS; group++) {
                const float4 sum =
                    8 * group < columns() ? __ldcg(from + group * FAB_WARP) : float4{};
                float(&x)[4] = f.x[group];
                x[0] += sum.x, x[1] += sum.y, x[2] += sum.z, x[3] += sum.w;
            }
        }
        store_query_gradient(a, w.sequence, share.head, f, share.block * TILE_M + row, column);
    }

  private:
    FAB_DEVICE int columns() const { return a.p.head_dim - column; }

    FAB_DEVICE bool is_real(const Share &share) const { return row < share.rows && columns() > 0; }

    FAB_DEVICE float4 *sums(const Share &share) const
    {
        return reinterpret_cast<float4 *>(sums_at(a, share.strip + row / 16, column));
    }

    static FAB_DEVICE void add_vector(float4 *sum, float4 x)
    {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(sum), "f"(x.x), "f"(x.y),
                     "f"(x.z), "f"(x.w));
#else // CUDA 12.0 has no vector form
        atomicAdd(&sum->x, x.x), atomicAdd(&sum->y, x.y);
        atomicAdd(&sum->z, x.z), atomicAdd(&sum->w, x.w);
#endif
    }
};

} // namespace fab
