// The shared memory of forward.cu, and the producers that fill it.
#pragma once

#include "forward.cuh"
#include "score_terms.cuh"
#include "widen.cuh"

namespace fab
{

constexpr bool SKIPS = !BIASED; // a mask's lists and the bias's boxes are for whole tiles

constexpr int PER_ELEMENT = IS_FP8 ? 2 : 1, WIDENED_STAGES = WIDENS ? 3 : 0;
using QueryTile = SharedTile<FAB_WARPGROUP_ROWS, HEAD_DIM / PER_ELEMENT>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM / PER_ELEMENT>;
using StoredValueTile = SharedTile<TILE_N, HEAD_DIM_V / (WIDENS ? 2 : 1)>;
using ValueTile = SharedTile<TILE_N, HEAD_DIM_V>;
using BiasTile = SharedTile<FAB_WARPGROUP_ROWS, TILE_N>;
// Of Q's columns, in registers. Three warpgroups have room for only half.
constexpr int HELD = OPTIONS & FAB_HOLD ? QueryTile::COLUMNS / (CONSUMERS > 2 ? 2 : 1) : 0;
constexpr bool HOLD_Q = HELD == QueryTile::COLUMNS;
constexpr int BIAS_STAGES = HEAD_DIM <= 64 ? 2 : 1; // for each warpgroup
constexpr int BIAS_TILES = BIASED ? CONSUMERS * BIAS_STAGES : 0;

struct Control {
    WorkQueue<QueryWork> tiles;
    Ring<1> q[CONSUMERS];
    Ring<STAGES, CLUSTER> k, stored_v;
    Ring<WIDENS ? WIDENED_STAGES : 1> widened_v;
    Ring<BIAS_STAGES> bias[CONSUMERS];

    // What the consumers read.
    FAB_DEVICE auto &v()
    {
        if constexpr (WIDENS)
            return widened_v;
        else
            return stored_v;
    }
};

// Each warp stages its output for TMA, two panels at a time if there is room. Packed heads do not
// fill whole boxes, so they go straight from registers.
constexpr int INPUT_BYTES = CONSUMERS * QueryTile::BYTES + WIDENED_STAGES * ValueTile::BYTES +
                            STAGES * (KeyTile::BYTES + StoredValueTile::BYTES) +
                            BIAS_TILES * BiasTile::BYTES;
constexpr int STAGING_ROOM = SHARED_BYTES - INPUT_BYTES - int(sizeof(Control));
constexpr int TWO_PANELS = HEAD_DIM_V < 128 ? HEAD_DIM_V : 128;
constexpr bool STAGES_TWO_PANELS =
    HEAD_DIM_V % TWO_PANELS == 0 &&
    WARPS * SharedTile<FAB_WARP_ROWS, TWO_PANELS>::BYTES <= STAGING_ROOM;
using OutputTile = SharedTile<FAB_WARP_ROWS, STAGES_TWO_PANELS ? TWO_PANELS : 64>;
constexpr int STAGING_BYTES = SPLITS ? 0 : WARPS * OutputTile::BYTES;

static_assert(ROW_GROUPS == CLUSTER * CONSUMERS && STAGING_BYTES <= STAGING_ROOM);
static_assert(CLUSTER == 1 || !(FEATURES & ~FAB_PLAIN));
static_assert(SPLITS || HEAD_DIM_V % OutputTile::COLUMNS == 0);

struct Shared {
    const QueryTile q = {shared_base()};
    const KeyTile k = {q[CONSUMERS].base};
    const StoredValueTile stored_v = {k[STAGES].base};
    const ValueTile v = {stored_v[WIDENS ? STAGES : 0].base};
    const BiasTile bias = {v[WIDENS ? WIDENED_STAGES : STAGES].base};
    const OutputTile out = {bias[BIAS_TILES].base};
    Control &control = shared_object<Control>(out.base + STAGING_BYTES);
};

// The blocks of a cluster take a tile's rows in turn, so that a causal mask leaves both as much.
FAB_DEVICE int row_group_of(int warpgroup)
{
    return warpgroup * CLUSTER + cluster_rank();
}

FAB_DEVICE void load_queries(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                             unsigned n)
{
    const Shared smem{};
    // Past head dim 192, a prefetch holds up the loads of K and V for longer than it saves.
    for (int i = 0; i < CONSUMERS && !HOLD_Q && HEAD_DIM <= 192 && n > 0; i++)
        w.query_box(a, map, row_group_of(i)).prefetch(smem.q);
    for (int i = 0; i < CONSUMERS; i++)
        w.query_box(a, map, row_group_of(i))
            .feed(smem.control.q[i], n, smem.q[i], query_bytes<QueryTile>(a));
}

// It is seldom in L2 as K and V are, so it is asked for before its buffer is free.
FAB_DEVICE void load_bias(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                          unsigned &n)
{
    const Shared smem{};
#pragma unroll 1
    for (int place = w.blocks.end - 1; place >= w.blocks.begin; place--, n++) {
        const int key = w.list.at(a, place).block * TILE_N;
        for (int i = 0; i < CONSUMERS; i++)
            w.query_box(a, map, i).from(key).prefetch(smem.bias);
        for (int i = 0; i < CONSUMERS; i++)
            w.query_box(a, map, i).from(key).feed(smem.control.bias[i], n,
                                                  smem.bias[i * BIAS_STAGES]);
    }
}

FAB_DEVICE void produce(const fab_args &a, const fab_tensor_maps &maps, int warp, bool even)
{
    const Shared smem{};
    Control &control = smem.control;
    const bool leads = cluster_rank() == LEADING_BLOCK;
    const auto keys = [&] {
        if (leads)
            control.tiles.lead<Axis::QUERIES>(
                a, even,
                [&](QueryWork &w) {
                    w.lay_out(a);
                    if constexpr (SKIPS)
                        w.share_out(a);
                },
                key_stream(a, a.p.k, maps.k, {0, a.key_elements}, control.k, smem.k));
    };
    const auto values = [&] {
        if (leads)
            control.tiles.follow(key_stream(a, a.p.v, maps.v, {0, a.value_elements},
                                            control.stored_v, smem.stored_v));
    };
    take_role(warp, keys, values, [&](bool last) {
        unsigned n = 0;
        if (!last && lane_id() == 0)
            control.tiles.follow([&](const QueryWork &w) { load_queries(a, w, maps.q, n++); });
        else if (has_bias(a))
            control.tiles.follow([&](const QueryWork &w) { load_bias(a, w, maps.bias, n); });
    });
}

template <class Wide>
FAB_DEVICE void widen_values(Wide buffers)
{
    const Shared smem{};
    Control &control = smem.control;
    unsigned n = 0;
    control.tiles.follow([&](const QueryWork &w) {
#pragma unroll 1
        for (int left = w.blocks.size(); left > 0; left--, n++) {
            control.stored_v.wait(n);
            Barrier &done = control.widened_v.acquire(n);
            if constexpr (WIDENS)
                widen_tile(buffers[control.widened_v.buffer(n)],
                           smem.stored_v[control.stored_v.buffer(n)]);
            done.arrive();
            control.stored_v.release(n);
        }
    });
}

} // namespace fab
