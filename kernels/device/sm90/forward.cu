// The forward pass on wgmma and TMA, for SM 9.0.
//
// One persistent block to an SM. Three producers stream Q, K and V into shared memory, and
// each consumer warpgroup owns 64 rows of queries. The tensor cores are kept busy in three ways:
//
//  - Within a warpgroup, a step starts S = Q K' for this block of keys and O += P V for the one
//    before, then works on the softmax of S while the second product runs.
//  - Between warpgroups, turns at starting products put one's softmax under another's products.
//  - Between tiles, steps carry straight on: the last P V of a tile shares a step with the first
//    Q K' of the next, so a short sequence pays for no ramp up or down.
//
// For FP8, one more warpgroup may stand between the producer of V and the consumers (see
// widen.cuh).
#include "../common/dropout.cuh"
#include "forward.cuh"
#include "score_terms.cuh"
#include "widen.cuh"

using namespace fab;

namespace
{

constexpr bool HOLD_Q = (OPTIONS & FAB_HOLD) != 0;
constexpr bool PING_PONG = (OPTIONS & FAB_PING_PONG) != 0;
constexpr int PRODUCER_REGISTERS = CONSUMERS > 2 ? 32 : SPLITS ? 56 : 40;

// A step's exponentials from this key on are left until the others can be rounded, which then takes
// no time of its own. Three warpgroups have enough else to overlap.
constexpr int LATE_KEY = CONSUMERS == 2 ? TILE_N - TILE_N * 3 / 64 * 8 : TILE_N;

constexpr int PER_ELEMENT = IS_FP8 ? 2 : 1, WIDENED_STAGES = WIDENS ? 3 : 0;
using QueryTile = SharedTile<FAB_WARPGROUP_ROWS, HEAD_DIM / PER_ELEMENT>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM / PER_ELEMENT>;
using StoredValueTile = SharedTile<TILE_N, HEAD_DIM_V / (WIDENS ? 2 : 1)>;
using ValueTile = SharedTile<TILE_N, HEAD_DIM_V>;
using BiasTile = SharedTile<FAB_WARPGROUP_ROWS, TILE_N>;
constexpr int BIAS_STAGES = HEAD_DIM <= 64 ? 2 : 1; // for each warpgroup
constexpr int BIAS_TILES = BIASED ? CONSUMERS * BIAS_STAGES : 0;

struct Control {
    WorkQueue<QueryWork> tiles;
    Ring<1> q[CONSUMERS];
    Ring<STAGES> k, stored_v;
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

static_assert(ROW_GROUPS == CONSUMERS && STAGING_BYTES <= STAGING_ROOM);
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

FAB_DEVICE void load_queries(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                             unsigned n)
{
    const Shared smem;
    for (int i = 0; i < CONSUMERS && !HOLD_Q && n > 0; i++)
        w.query_box(a, map, i).prefetch(smem.q);
    for (int i = 0; i < CONSUMERS; i++)
        w.query_box(a, map, i).feed(smem.control.q[i], n, smem.q[i], query_bytes<QueryTile>(a));
}

// It is seldom in L2 as K and V are, so it is asked for before its buffer is free.
FAB_DEVICE void load_bias(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                          unsigned &n)
{
    const Shared smem;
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

FAB_DEVICE void produce(const fab_args &a, const fab_tensor_maps &maps, int warp)
{
    const Shared smem;
    Control &control = smem.control;
    unsigned n = 0;
    if (warp == 0)
        control.tiles.lead<Axis::QUERIES>(
            a, [&](QueryWork &w) { w.lay_out(a); },
            key_stream(a, a.p.k, maps.k, {0, a.key_elements}, control.k, smem.k));
    else if (warp == 1)
        control.tiles.follow(
            key_stream(a, a.p.v, maps.v, {0, a.value_elements}, control.stored_v, smem.stored_v));
    else if (warp == 2 && lane_id() == 0)
        control.tiles.follow([&](const QueryWork &w) { load_queries(a, w, maps.q, n++); });
    else if (has_bias(a))
        control.tiles.follow([&](const QueryWork &w) { load_bias(a, w, maps.bias, n); });
}

template <class Wide>
FAB_DEVICE void widen_values(Wide buffers)
{
    const Shared smem;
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

class Consumer
{
  public:
    FAB_DEVICE Consumer(const fab_args &args, const fab_tensor_map &out, int which, int warp)
        : a(args), out_map(out), warpgroup(which), warp_row(16 * warp)
    {
    }

    FAB_DEVICE void run()
    {
        if (!control.tiles.wait(0))
            return;
        if (warpgroup == CONSUMERS - 1)
            pass_turn();
        open_tile();
        start_scores();
        pass_turn();
        weigh_scores<0>(true);
        begin_output();

        for (;;) {
            while (place > first_place) {
                place--;
                step(false);
            }
            const OnlineSoftmax finished = softmax;
            if (!control.tiles.wait(++tile)) {
                fence_gathered(a, [&] { control.v().wait(n); });
                start_output(n++);
                await_products<0>(o_reg);
                store(tile - 1, finished);
                await_stores();
                return;
            }
            open_tile();
            step(true);
            store(tile - 1, finished);
            begin_output();
        }
    }

  private:
    const fab_args &a;
    const fab_tensor_map &out_map;
    const int warpgroup, warp_row;
    const Shared smem;
    Control &control = smem.control;
    unsigned tile = 0;      // counts this block's tiles
    unsigned n = 0;         // counts its blocks of keys
    int place, first_place; // in the tile's list
    int block;
    Span unmasked; // blocks of keys
    OnlineSoftmax softmax;
    float factor[2];
    float exp_scale = a.exp_scale;
    const Dropout dropout = Dropout::of(a);
    PackedFragment<QueryTile::COLUMNS> q_reg;
    ScoreTerms<Major::K, TILE_N> terms{a};
    Fragment<TILE_N> s_reg;
    PackedFragment<TILE_N> p_reg;
    Fragment<HEAD_DIM_V> o_reg;

    // Named barrier 1 + i joins warpgroup i to the one before it.
    FAB_DEVICE void take_turn() const
    {
        if constexpr (PING_PONG)
            asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup));
    }

    FAB_DEVICE void pass_turn() const
    {
        if constexpr (PING_PONG)
            asm volatile(
                "bar.arrive %0, 256;" ::"r"(warpgroup == CONSUMERS - 1 ? 1 : 2 + warpgroup));
    }

    FAB_DEVICE Rows rows_of(const QueryWork &w) const { return {a, w, w.query[warpgroup]}; }

    FAB_DEVICE void open_tile()
    {
        const QueryWork &w = control.tiles[tile];
        const Span blocks = w.blocks, mine = rows_of(w).queries(warp_row, FAB_WARP_ROWS);
        place = blocks.end - 1;
        first_place = blocks.begin;
        unmasked = w.sequence.band(a).whole_blocks(mine.begin, mine.size(), TILE_N);
        softmax = {};
        if constexpr (IS_FP8)
            exp_scale = a.exp_scale * w.descales.exp;
        control.q[warpgroup].wait(tile);
        if constexpr (HOLD_Q)
            load_rows(q_reg, smem.q[warpgroup], warp_row);
    }

    FAB_DEVICE void start_scores()
    {
        const auto keys = operand<Major::K>(smem.k[control.k.buffer(n)]);
        terms.fetch_bias(control.bias[warpgroup], n, smem.bias[warpgroup * BIAS_STAGES], warp_row);
        const QueryWork &w = control.tiles[tile];
        const ListedBlock listed = w.list.at(a, place);
        block = listed.block;
        terms.fetch_mask(listed.holed, w.sequence.batch, w.head, w.query[warpgroup] + warp_row,
                         block * TILE_N);
        control.k.wait(n);
        fence_gathered(a, [&] {
            if (!WIDENS && n > 0)
                control.v().wait(n - 1);
        });
        take_turn();
        if constexpr (HOLD_Q)
            start_product<Into::FRESH>(s_reg, q_reg, keys);
        else
            start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.q[warpgroup]), keys);
    }

    FAB_DEVICE void start_output(unsigned which)
    {
        control.v().wait(which);
        start_product<Into::SUM>(o_reg, p_reg,
                                 operand<Major::MN>(smem.v[control.v().buffer(which)]));
    }

    // Waits for the scores, and turns them into weights. True if the output must be rescaled by
    // `factor`. A tile's `first` block always moves the softmax, and skips the test.
    template <int PENDING>
    FAB_DEVICE bool weigh_scores(bool first)
    {
        const bool masked = !unmasked.contains(block);
        RowMask mask;
        if (masked)
            mask = rows_of(control.tiles[tile]).mask(warp_row);
        await_products<PENDING>(s_reg);
        control.k.release(n);
        if (!HOLD_Q && place == first_place)
            control.q[warpgroup].release(tile);
        apply_softcap(a, s_reg, IS_FP8 ? control.tiles[tile].descales.tanh : 1);
        terms.apply(s_reg);
        if (masked)
            mask.cut(s_reg, block * TILE_N);
        const bool moved = (first || softmax.may_move(s_reg, exp_scale)) &&
                           softmax.admit(s_reg, exp_scale, factor);
        softmax.exponentiate<0, LATE_KEY>(s_reg, exp_scale);
        return moved;
    }

    // Scores the next block of keys, and adds the one before to the output.
    FAB_DEVICE void step(bool first)
    {
        n++;
        start_scores();
        start_output(n - 1);
        pass_turn();
        const bool moved = weigh_scores<1>(first);
        pin(s_reg);
        // Long over. But ptxas cannot lift the next wait above a loop, and otherwise puts it before
        // the exponentials, which then overlap nothing.
        control.tiles.wait(tile);
        await_products<0>(o_reg);
        control.v().release(n - 1);
        if (moved && !first)
            o_reg.scale_rows(factor);
        pin(s_reg);
        if (!first)
            finish_weights();
    }

    FAB_DEVICE void begin_output()
    {
        if constexpr (HOLD_Q)
            control.q[warpgroup].release(tile);
        o_reg.clear();
        finish_weights();
    }

    // Once p_reg is free.
    FAB_DEVICE void finish_weights()
    {
        softmax.exponentiate<LATE_KEY>(s_reg, exp_scale);
        p_reg.round_from(s_reg);
        if constexpr (has(FABATTN_FEATURE_DROPOUT)) {
            const QueryWork &w = control.tiles[tile];
            dropout.stream(w.sequence.batch, w.head)
                .apply(a, p_reg, rows_of(w).query(warp_row), block * TILE_N);
        }
    }

    FAB_DEVICE void store(unsigned which, const OnlineSoftmax &finished)
    {
        const QueryWork &w = control.tiles[which];
        const Rows rows = rows_of(w);
        float scale[2];
        rows.close(warp_row, finished, scale, IS_FP8 ? w.descales : Descales{});
        if constexpr (SPLITS)
            rows.store(warp_row, o_reg, scale);
        else
            store_staged(rows, scale);
        control.tiles.release(which);
    }

    // Through this warp's own buffer and TMA, which also clips it.
    FAB_DEVICE void store_staged(const Rows &rows, const float (&scale)[2])
    {
        const OutputTile buffer = smem.out[WARPGROUP_WARPS * warpgroup + warp_row / FAB_WARP_ROWS];
        clear_blind_rows(o_reg, scale);
        FAB_UNROLL
        for (int column = 0; column < HEAD_DIM_V; column += OutputTile::COLUMNS) {
            PackedFragment<OutputTile::COLUMNS> rounded;
            rounded.fill([&](int group, int half) {
                const float(&x)[4] = o_reg.x[column / 8 + group];
                return pack_result(x[2 * half] * scale[half], x[2 * half + 1] * scale[half]);
            });
            await_store_buffers();
            __syncwarp();
            store_rows(buffer, 0, rounded);
            publish_to_async_units();
            __syncwarp();
            if (lane_id() == 0) {
                Box::queries(out_map, rows.w.sequence, rows.w.head, rows.query(warp_row),
                             FAB_WARP_ROWS)
                    .from(column)
                    .store(buffer);
                commit_stores();
            }
        }
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    prefetch_maps(maps);
    if constexpr (SPLITS)
        clear_queries(Shared().q.base, Shared().k.base);
    specialise<PRODUCER_REGISTERS>(
        [&] {
            Control &control = Shared().control;
            control.tiles.init(producer_lanes(a) + 1 + has_bias(a) +
                               (WIDENS ? WARPGROUP_THREADS : 0));
            for (Ring<1> &q : control.q)
                q.init(WARPGROUP_THREADS);
            for (int i = 0; BIASED && i < CONSUMERS; i++)
                control.bias[i].init(WARPGROUP_THREADS);
            control.k.init(CONSUMER_THREADS, producer_lanes(a));
            control.stored_v.init(WIDENS ? WARPGROUP_THREADS : CONSUMER_THREADS, producer_lanes(a));
            if constexpr (WIDENS)
                control.widened_v.init(CONSUMER_THREADS, WARPGROUP_THREADS);
        },
        [&](int warp) { produce(a, maps, warp); },
        [&](int warpgroup, int warp) { Consumer(a, maps.out, warpgroup, warp).run(); },
        producer_lanes(a), [] { widen_values(Shared().v); });
}
