// The forward pass on wgmma and TMA, for SM 9.0.
//
// One persistent block to an SM. Three producer threads stream Q, K and V into shared memory, and
// each consumer warpgroup owns 64 rows of queries. The tensor cores are kept busy in three ways:
//
//  - Within a warpgroup, a step starts S = Q K' for this block of keys and O += P V for the one
//    before, then works on the softmax of S while the second product runs.
//  - Between warpgroups, turns at starting products put one's softmax under another's products.
//  - Between tiles, steps carry straight on: the last P V of a tile shares a step with the first
//    Q K' of the next, so a short sequence pays for no ramp up or down.
#include "../common/dropout.cuh"
#include "../common/outputs.cuh"
#include "../common/scores.cuh"
#include "queue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

using namespace fab;

namespace
{

constexpr bool HOLD_Q = (OPTIONS & FAB_HOLD) != 0;
constexpr bool PING_PONG = (OPTIONS & FAB_PING_PONG) != 0;
constexpr int PRODUCER_REGISTERS = CONSUMERS > 2 ? 32 : SPLITS ? 56 : 40;

// A step's exponentials from this key on are left until the others can be rounded, which then takes
// no time of its own. Three warpgroups have enough else to overlap.
constexpr int LATE_KEY = CONSUMERS == 2 ? TILE_N - TILE_N * 3 / 64 * 8 : TILE_N;

using Rows = PackedRows<FAB_WARPGROUP_ROWS>;
using QueryTile = SharedTile<FAB_WARPGROUP_ROWS, HEAD_DIM>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM>;
using ValueTile = SharedTile<TILE_N, HEAD_DIM_V>;

struct QueryWork : Work {
    int query[CONSUMERS]; // each warpgroup's first
    Span blocks;          // of keys, taken last first
};

struct Control {
    WorkQueue<QueryWork> tiles;
    Ring<1> q[CONSUMERS];
    Ring<STAGES> k, v;
};

// Each warp stages its output for TMA, two panels at a time if there is room. Packed heads do not
// fill whole boxes, so they go straight from registers.
constexpr int INPUT_BYTES =
    CONSUMERS * QueryTile::BYTES + STAGES * (KeyTile::BYTES + ValueTile::BYTES);
constexpr int STAGING_ROOM = SHARED_BYTES - INPUT_BYTES - int(sizeof(Control));
constexpr int TWO_PANELS = HEAD_DIM_V < 128 ? HEAD_DIM_V : 128;
constexpr bool STAGES_TWO_PANELS =
    HEAD_DIM_V % TWO_PANELS == 0 &&
    WARPS * SharedTile<FAB_WARP_ROWS, TWO_PANELS>::BYTES <= STAGING_ROOM;
using OutputTile = SharedTile<FAB_WARP_ROWS, STAGES_TWO_PANELS ? TWO_PANELS : 64>;
constexpr int STAGING_BYTES = SPLITS ? 0 : WARPS * OutputTile::BYTES;

static_assert(CONSUMERS * FAB_WARPGROUP_ROWS == TILE_M && STAGING_BYTES <= STAGING_ROOM);
static_assert(SPLITS || HEAD_DIM_V % OutputTile::COLUMNS == 0);
static_assert(!(FEATURES & FABATTN_FEATURE_PAGED) || (TILE_N & (TILE_N - 1)) == 0);

struct Shared {
    const QueryTile q = {shared_base()};
    const KeyTile k = {q[CONSUMERS].base};
    const ValueTile v = {k[STAGES].base};
    const OutputTile out = {v[STAGES].base};
    Control &control = shared_object<Control>(out.base + STAGING_BYTES);
};

// TMA never writes the rows after the last whole pack, and what they held could slow the softmax.
[[maybe_unused]] FAB_DEVICE void clear_queries()
{
    for (int i = 16 * threadIdx.x; i < CONSUMERS * QueryTile::BYTES; i += 16 * THREADS)
        shared_object<uint4>(Shared().q.base + i) = {};
    publish_to_async_units();
}

// A sequence's spare warpgroups go before its first row, not after its last, since under a causal
// mask the first tile is the cheapest. They get rows past the end, which are read as zeros and
// never written. Likewise a tile with no keys takes a block past the end, and needs no path of its
// own.
FAB_DEVICE void lay_out(const fab_args &a, QueryWork &w)
{
    const int each = Rows::query_count(a);
    const unsigned needed = ceil_div(w.sequence.q_length, each);
    const int first = w.row - (CONSUMERS - 1 - (needed - 1) % CONSUMERS) * each;
    const Span blocks = key_blocks(a, w, first, CONSUMERS * each);
    const int past = ceil_div(w.sequence.k_length, TILE_N);
    w.blocks = blocks.empty() ? Span{past, past + 1} : blocks;
    for (int i = 0; i < CONSUMERS; i++)
        w.query[i] = first + i * each < 0 ? w.sequence.q_length : first + i * each;
}

// A block of paged keys is several boxes. Within a sequence none is clipped, and their pages are
// looked up together while the buffer is still in use.
template <class Tile>
FAB_DEVICE void feed_pages(const fab_args &a, const fab_tensor_map &map, const Sequence &s,
                           int kv_head, int key, Ring<STAGES> &ring, unsigned n, Tile buffer)
{
    constexpr int MOST_BOXES = TILE_N / FAB_LEAST_PAGE;
    const bool within = key > 0 && key + TILE_N <= s.k_length;
    int offsets[MOST_BOXES];
    FAB_UNROLL
    for (int i = 0; i < MOST_BOXES; i++) {
        if (!within || i * a.key_box >= TILE_N)
            break;
        const Sequence::Place place = s.place_in_pages(a, key + i * a.key_box);
        offsets[i] = Box::offset_of(map, place.page, place.row);
    }
    Barrier &done = ring.acquire(n);
    done.arrive_expecting(Tile::BYTES);
    FAB_UNROLL
    for (int i = 0; i < MOST_BOXES; i++) {
        if (!within || i * a.key_box >= TILE_N)
            break;
        Box{&map, kv_head, 0, offsets[i]}.load(buffer, done, i * a.key_box);
    }
#pragma unroll 1
    for (int row = 0; !within && row < TILE_N; row += a.key_box)
        Box::paged_keys(a, map, s, kv_head, key + row).load(buffer, done, row);
}

// Loads a tile's blocks of K or V as the items of `ring` from n, and moves n on.
template <class Tile>
FAB_DEVICE void stream_keys(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                            Ring<STAGES> &ring, Tile buffers, unsigned &n)
{
    const Sequence s = w.sequence;
    const Span blocks = w.blocks;
    const int kv_head = unsigned(w.head) / a.group;
#pragma unroll 1
    for (int key = (blocks.end - 1) * TILE_N; key >= blocks.begin * TILE_N; key -= TILE_N, n++) {
        if (has(FABATTN_FEATURE_PAGED) && a.p.block_table)
            feed_pages(a, map, s, kv_head, key, ring, n, buffers[ring.buffer(n)]);
        else
            Box::keys(map, s, kv_head, key).feed(ring, n, buffers);
    }
}

FAB_DEVICE void load_queries(const fab_args &a, const QueryWork &w, const fab_tensor_map &map,
                             unsigned n)
{
    const Shared smem;
    const int each = Rows::query_count(a), rows = SPLITS ? each * a.pack : each;
    const auto box = [&](int warpgroup) {
        return Box::queries(map, w.sequence, w.head, w.query[warpgroup], each);
    };
    for (int i = 0; i < CONSUMERS && !HOLD_Q && n > 0; i++)
        box(i).prefetch(smem.q);
    for (int i = 0; i < CONSUMERS; i++)
        box(i).feed(smem.control.q[i], n, smem.q[i], rows * QueryTile::PITCH * QueryTile::PANELS);
}

FAB_DEVICE void produce(const fab_args &a, const fab_tensor_maps &maps, int warp)
{
    const Shared smem;
    Control &control = smem.control;
    unsigned n = 0;
    if (warp == 0)
        control.tiles.lead<Axis::QUERIES>(
            a, [&](QueryWork &w) { lay_out(a, w); },
            [&](const QueryWork &w) { stream_keys(a, w, maps.k, control.k, smem.k, n); });
    else if (warp == 1)
        control.tiles.follow(
            [&](const QueryWork &w) { stream_keys(a, w, maps.v, control.v, smem.v, n); });
    else if (warp == 2)
        control.tiles.follow([&](const QueryWork &w) { load_queries(a, w, maps.q, n++); });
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
            while (block > first_block) {
                block--;
                step(false);
            }
            const OnlineSoftmax finished = softmax;
            if (!control.tiles.wait(++tile)) {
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
    unsigned tile = 0; // counts this block's tiles
    unsigned n = 0;    // counts its blocks of keys
    int block, first_block;
    Span unmasked; // blocks of keys
    OnlineSoftmax softmax;
    float factor[2];
    const Dropout dropout = Dropout::of(a);
    PackedFragment<HEAD_DIM> q_reg;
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
        block = blocks.end - 1;
        first_block = blocks.begin;
        unmasked = w.sequence.band(a.p).whole_blocks(mine.begin, mine.size(), TILE_N);
        softmax = {};
        control.q[warpgroup].wait(tile);
        if constexpr (HOLD_Q)
            load_rows(q_reg, smem.q[warpgroup], warp_row);
    }

    FAB_DEVICE void start_scores()
    {
        const auto keys = operand<Major::K>(smem.k[control.k.buffer(n)]);
        control.k.wait(n);
        take_turn();
        if constexpr (HOLD_Q)
            start_product<Into::FRESH>(s_reg, q_reg, keys);
        else
            start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.q[warpgroup]), keys);
    }

    FAB_DEVICE void start_output(unsigned which)
    {
        control.v.wait(which);
        start_product<Into::SUM>(o_reg, p_reg, operand<Major::MN>(smem.v[control.v.buffer(which)]));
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
        if (!HOLD_Q && block == first_block)
            control.q[warpgroup].release(tile);
        apply_softcap(a, s_reg);
        if (masked)
            mask.cut(s_reg, block * TILE_N);
        const bool moved = (first || softmax.may_move(s_reg, a.exp_scale)) &&
                           softmax.admit(s_reg, a.exp_scale, factor);
        softmax.exponentiate<0, LATE_KEY>(s_reg, a.exp_scale);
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
        control.v.release(n - 1);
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
        softmax.exponentiate<LATE_KEY>(s_reg, a.exp_scale);
        p_reg.round_from(s_reg);
        if constexpr (has(FABATTN_FEATURE_DROPOUT)) {
            const QueryWork &w = control.tiles[tile];
            dropout.stream(w.sequence.batch, w.head)
                .apply(a, p_reg, rows_of(w).query(warp_row), block * TILE_N);
        }
    }

    FAB_DEVICE void store(unsigned which, const OnlineSoftmax &finished)
    {
        const Rows rows = rows_of(control.tiles[which]);
        float scale[2];
        rows.close(warp_row, finished, o_reg, scale);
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
        FAB_UNROLL
        for (int column = 0; column < HEAD_DIM_V; column += OutputTile::COLUMNS) {
            PackedFragment<OutputTile::COLUMNS> rounded;
            rounded.fill([&](int group, int half) {
                const float(&x)[4] = o_reg.x[column / 8 + group];
                return pack(x[2 * half] * scale[half], x[2 * half + 1] * scale[half]);
            });
            await_store_buffers();
            __syncwarp();
            store_rows(buffer, 0, rounded);
            publish_to_async_units();
            __syncwarp();
            if (lane_id() == 0) {
                Box::queries(out_map, rows.w.sequence, rows.w.head, rows.query(warp_row),
                             FAB_WARP_ROWS)
                    .store(buffer, column);
                commit_stores();
            }
        }
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    if constexpr (SPLITS)
        clear_queries();
    specialise<PRODUCER_REGISTERS>(
        [] {
            Control &control = Shared().control;
            control.tiles.init(2);
            for (Ring<1> &q : control.q)
                q.init(WARPGROUP_THREADS);
            control.k.init(CONSUMER_THREADS);
            control.v.init(CONSUMER_THREADS);
        },
        [&](int warp) { produce(a, maps, warp); },
        [&](int warpgroup, int warp) { Consumer(a, maps.out, warpgroup, warp).run(); });
}
