// What the two SM 9.0 backward kernels share (see ../common/gradients.cuh for the plan).
//
// Blocks are persistent. One producer thread loads each tile's K and V, and another streams Q, dO
// and the row statistics. Scores are computed transposed, keys down and queries across, so that P'
// and dS' are already in registers as the left operands of dV += P' dO and dK += dS' Q.
#pragma once

#include "query_gradient.cuh"
#include "score_gradients.cuh"
#include "score_terms.cuh"
#include "wgmma.cuh"

namespace fab
{

using QueryTile = SharedTile<TILE_M, HEAD_DIM>;
using OutputTile = SharedTile<TILE_M, HEAD_DIM_V>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM>;
using ValueTile = SharedTile<TILE_N, HEAD_DIM_V>;
using ScoreTile = SharedTile<TILE_N, TILE_M>;
using BiasTile = SharedTile<TILE_M, FAB_WARPGROUP_ROWS>;
using Terms = ScoreTerms<Major::MN, TILE_M>;

// Each 64 keys have their own ring of the bias.
constexpr int KEY_GROUPS = TILE_N / FAB_WARPGROUP_ROWS, BIAS_STAGES = HEAD_DIM <= 64 ? STAGES : 1;
constexpr int BIAS_TILES = BIASED ? KEY_GROUPS * BIAS_STAGES : 0;
constexpr int INPUT_BYTES = KeyTile::BYTES + ValueTile::BYTES + BIAS_TILES * BiasTile::BYTES +
                            STAGES * (QueryTile::BYTES + OutputTile::BYTES);

// What rows past the end of a sequence get.
__device__ TileStats no_stats;

template <class Signals>
struct BackwardControl {
    TileStats stats[STAGES];
    WorkQueue<Work> tiles;
    ShareQueue shares;
    Ring<1> k, v;
    Ring<STAGES> queries;
    Signals signals;
    Ring<BIAS_STAGES> bias[KEY_GROUPS];
};

// The shared memory of a kernel that keeps SCRATCH bytes for itself, and has `Signals` about them.
template <int SCRATCH, class Signals>
struct BackwardShared {
    using Control = BackwardControl<Signals>;
    static_assert(INPUT_BYTES + SCRATCH + sizeof(Control) <= SHARED_BYTES);
    static_assert(CONSUMERS == 2);

    const KeyTile k = {shared_base()};
    const ValueTile v = {k[1].base};
    const QueryTile q = {v[1].base};
    const OutputTile dout = {q[STAGES].base};
    const BiasTile bias = {dout[STAGES].base};
    const uint32_t scratch = bias[BIAS_TILES].base;
    Control &control = shared_object<Control>(scratch + SCRATCH);

    FAB_DEVICE void init() const
    {
        control.tiles.init(1);
        control.shares.init();
        control.k.init(CONSUMER_THREADS);
        control.v.init(CONSUMER_THREADS);
        control.queries.init(CONSUMER_THREADS);
        control.signals.init();
        for (int i = 0; BIASED && i < KEY_GROUPS; i++)
            control.bias[i].init(WARPGROUP_THREADS);
    }

    // A warp's bias and mask for step n.
    FAB_DEVICE Terms fetch_terms(const fab_args &a, const KeyRows &keys, const Visit &visit,
                                 unsigned n, int key_group, int warp_row) const
    {
        Terms terms(a);
        terms.fetch_mask(visit.holed, keys.w.sequence.batch, visit.head, keys.key,
                         visit.block * TILE_M);
        terms.fetch_bias(control.bias[key_group], n, bias[key_group * BIAS_STAGES], warp_row);
        return terms;
    }

    // STAGED and send(warpgroup, share, n) are as for ShareQueue::forward.
    template <bool STAGED, class Send>
    FAB_DEVICE void produce(const fab_args &a, const fab_tensor_maps &maps, int warp,
                            Send send) const
    {
        unsigned n = 0;
        const auto queries = [&] {
            control.tiles.template lead<Axis::KEYS>(
                a, false, [](Work &) {},
                [&](const Work &w) {
                    for (QueryWalk walk(a, w); !walk.done(); walk.advance(), n++) {
                        load_queries(a, maps, w.sequence, walk, n);
                        if (has_bias(a))
                            load_bias(maps, w, walk, n);
                    }
                });
        };
        const auto keys = [&] {
            unsigned shares = 0;
            control.tiles.follow([&](const Work &w) {
                if (!QueryWalk(a, w).done())
                    load_keys(maps, w, n++);
                control.shares.template admit<STAGED>(a, w, shares);
            });
            control.shares.close(shares);
        };
        take_role(warp, queries, keys, [&](int warpgroup) {
            control.shares.template forward<STAGED>(
                a, warpgroup,
                [&](const Share &share, unsigned which) { send(warpgroup, share, which); });
        });
    }

  private:
    FAB_DEVICE void load_queries(const fab_args &a, const fab_tensor_maps &maps, const Sequence &s,
                                 const Visit &visit, unsigned n) const
    {
        const int stage = control.queries.buffer(n), query = visit.block * TILE_M;
        Barrier &done = control.queries.acquire(n);
        done.arrive_expecting(QueryTile::BYTES + OutputTile::BYTES + sizeof(TileStats));
        Box::queries(maps.q, s, visit.head, query, TILE_M).load(q[stage], done);
        Box::queries(maps.out, s, visit.head, query, TILE_M).load(dout[stage], done);

        const uint32_t stats = uint32_t(__cvta_generic_to_shared(&control.stats[stage]));
        const int real =
            ceil_div(min(s.q_length - query, TILE_M), RowStats::ROWS) * sizeof(RowStats);
        copy_bytes(stats, stats_at(a, s, visit.head, query), real, done);
        if (real < sizeof(TileStats))
            copy_bytes(stats + real, &no_stats, sizeof(TileStats) - real, done);
    }

    FAB_DEVICE void load_bias(const fab_tensor_maps &maps, const Work &w, const Visit &visit,
                              unsigned n) const
    {
        const Box box =
            Box::queries(maps.bias, w.sequence, visit.head, visit.block * TILE_M, TILE_M);
        for (int i = 0; i < KEY_GROUPS; i++)
            box.from(w.row + i * FAB_WARPGROUP_ROWS)
                .feed(control.bias[i], n, bias[i * BIAS_STAGES]);
    }

    FAB_DEVICE void load_keys(const fab_tensor_maps &maps, const Work &w, unsigned n) const
    {
        const Box keys = Box::keys(maps.k, w.sequence, w.head, w.row);
        const Box values = Box::keys(maps.v, w.sequence, w.head, w.row);
        if (HEAD_DIM <= 128 && n > 0) { // more would hold up the loads of Q and dO
            keys.prefetch(k);
            values.prefetch(v);
        }
        values.feed(control.v, n, v); // V's buffer is the first to come free
        keys.feed(control.k, n, k);
    }
};

} // namespace fab
