// The forward pass for SM 9.0 where 64 rows of output fill the registers of two warpgroups: head
// dim 512, and multi-head latent attention, whose scores also take in V. Both have the same 64
// rows:
//
//   left    S = Q K' (+ Qv V')    P    O += P V, in the left half of the columns
//   right                              O += P V, in the right half
//
// The first hands P to the second, thread to thread. Shared memory holds little more than is in
// use, so each half of V is a stream of its own, refilled as soon as its last product ends.
#include "forward.cuh"

using namespace fab;

namespace
{

constexpr bool LATENT = (FEATURES & FABATTN_FEATURE_LATENT) != 0;
constexpr int HALF = HEAD_DIM_V / 2;
enum Side { LEFT, RIGHT };
static_assert(ROW_GROUPS == 1 && CONSUMERS == 2 && SPLITS);

using QueryTile = SharedTile<TILE_M, HEAD_DIM>;
using LatentTile = SharedTile<TILE_M, HALF>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM>;
using ValueTile = SharedTile<TILE_N, HALF>;
using Weights = PackedFragment<TILE_N>;

// For each block, its weights and the factors of the output so far. Then the output's scales.
struct Handover {
    uint4 weights[TILE_N / 16][WARPGROUP_THREADS];
    float2 factors[WARPGROUP_THREADS];
};

struct Control {
    Handover handover;
    WorkQueue<QueryWork> tiles;
    Ring<1> q, handed;
    Ring<STAGES> k, v[2];
};

constexpr int LATENT_TILES = LATENT ? 2 : 0;
static_assert(QueryTile::BYTES + LATENT_TILES * LatentTile::BYTES +
                  STAGES * (KeyTile::BYTES + 2 * ValueTile::BYTES) + sizeof(Control) <=
              SHARED_BYTES);

struct Shared {
    const QueryTile q = {shared_base()};
    const LatentTile qv = {q[1].base};
    const KeyTile k = {qv[LATENT_TILES].base};
    const ValueTile v = {k[STAGES].base};
    Control &control = shared_object<Control>(v[2 * STAGES].base);

    FAB_DEVICE ValueTile values(int side, unsigned n) const
    {
        return v[side * STAGES + Ring<STAGES>::buffer(n)];
    }
};

FAB_DEVICE void load_queries(const fab_args &a, const fab_tensor_maps &maps, const QueryWork &w,
                             unsigned n)
{
    const Shared smem{};
    Barrier &done = smem.control.q.acquire(n);
    done.arrive_expecting(query_bytes<QueryTile>(a) + LATENT_TILES * query_bytes<LatentTile>(a));
    w.query_box(a, maps.q, 0).load(smem.q, done);
    for (int side = 0; side < LATENT_TILES; side++)
        w.query_box(a, maps.qv, 0).from(side * HALF).load(smem.qv[side], done);
}

FAB_DEVICE void produce(const fab_args &a, const fab_tensor_maps &maps, int warp, bool even)
{
    const Shared smem{};
    Control &control = smem.control;
    const auto keys = [&] {
        control.tiles.lead<Axis::QUERIES>(
            a, even, [&](QueryWork &w) { w.lay_out(a); },
            key_stream(a, a.p.k, maps.k, {0, a.key_elements}, control.k, smem.k));
    };
    const auto queries = [&] {
        unsigned n = 0;
        if (lane_id() == 0)
            control.tiles.follow([&](const QueryWork &w) { load_queries(a, maps, w, n++); });
    };
    take_role(warp, keys, queries, [&](int side) {
        control.tiles.follow(key_stream(a, a.p.v, maps.v, {side * HALF, a.value_elements},
                                        control.v[side], smem.values(side, 0)));
    });
}

class Consumer
{
  public:
    FAB_DEVICE Consumer(const fab_args &args, int warp) : a(args), warp_row(16 * warp) {}

    template <Side SIDE>
    FAB_DEVICE void run()
    {
        for (unsigned tile = 0; control.tiles.wait(tile); tile++) {
            const QueryWork &w = control.tiles[tile];
            const Rows rows = {a, w, w.query[0]};
            float scale[2];
            o_reg.clear();
            if constexpr (SIDE == LEFT)
                lead(rows, w.blocks, tile, scale);
            else
                follow(w.blocks, scale);
            rows.store(warp_row, o_reg, scale, SIDE * HALF);
            control.tiles.release(tile);
        }
    }

  private:
    const fab_args &a;
    const int warp_row;
    const Shared smem;
    Control &control = smem.control;
    unsigned n = 0;         // counts the blocks of keys
    unsigned handovers = 0; // and those with the tiles
    Weights p_reg;
    Fragment<HALF> o_reg;

    FAB_DEVICE int thread() const { return 2 * warp_row + lane_id(); }

    FAB_DEVICE void lead(const Rows &rows, Span blocks, unsigned tile, float (&scale)[2])
    {
        const Span mine = rows.queries(warp_row, FAB_WARP_ROWS);
        const Span unmasked = rows.w.sequence.band(a).whole_blocks(mine.begin, mine.size(), TILE_N);
        const RowMask mask = rows.mask(warp_row);
        OnlineSoftmax softmax;
        control.q.wait(tile);
        for (int block = blocks.end - 1; block >= blocks.begin; block--) {
            Fragment<TILE_N> s_reg;
            score(s_reg);
            if (block == blocks.begin)
                control.q.release(tile);
            apply_softcap(a, s_reg);
            if (!unmasked.contains(block))
                mask.cut(s_reg, block * TILE_N);
            float factor[2] = {1, 1};
            const bool moved = weigh(softmax, s_reg, factor);
            hand_over<true>(factor);
            add_block(LEFT, moved, factor);
        }
        rows.close(warp_row, softmax, scale);
        hand_over<false>(scale);
    }

    FAB_DEVICE void follow(Span blocks, float (&scale)[2])
    {
        for (int left = blocks.size(); left > 0; left--) {
            float factor[2];
            take_over<true>(factor);
            add_block(RIGHT, __any_sync(ALL_LANES, factor[0] != 1 || factor[1] != 1), factor);
        }
        take_over<false>(scale);
    }

    FAB_DEVICE void score(Fragment<TILE_N> &s_reg)
    {
        control.k.wait(n);
        fence_gathered(a, [&] {
            for (int side = 0; side < LATENT_TILES; side++)
                control.v[side].wait(n);
        });
        start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.q),
                                   operand<Major::K>(smem.k[control.k.buffer(n)]));
        FAB_UNROLL
        for (int side = 0; side < LATENT_TILES; side++) {
            control.v[side].wait(n);
            start_product<Into::SUM>(s_reg, operand<Major::K>(smem.qv[side]),
                                     operand<Major::K>(smem.values(side, n)));
        }
        await_products<0>(s_reg);
        control.k.release(n);
    }

    // Fills p_reg. True if the output must be rescaled by `factor`.
    FAB_DEVICE bool weigh(OnlineSoftmax &softmax, Fragment<TILE_N> &s_reg, float (&factor)[2])
    {
        Trial trial = softmax.trial(a.exp_scale);
        Fragment<TILE_N> weights;
        trial.weigh<0, TILE_N>(weights, s_reg);
        p_reg.round_from(weights);
        pin(p_reg);
        if (softmax.accept(trial.sums, a.exp_scale))
            return false;
        softmax.admit_refused(s_reg, trial.sums, a.exp_scale, factor);
        softmax.exponentiate(s_reg, a.exp_scale);
        p_reg.round_from(s_reg);
        return true;
    }

    // The scores came first, so a half of V is free once its own side has added it.
    FAB_DEVICE void add_block(Side side, bool moved, const float (&factor)[2])
    {
        if (moved)
            o_reg.scale_rows(factor);
        if (!LATENT || side == RIGHT) {
            control.v[side].wait(n);
            fence_gathered(a, [] {});
        }
        start_product<Into::SUM>(o_reg, p_reg, operand<Major::MN>(smem.values(side, n)));
        await_products<0>(o_reg);
        control.v[side].release(n++);
    }

    template <bool WITH_WEIGHTS>
    FAB_DEVICE void hand_over(const float (&factor)[2])
    {
        Barrier &done = control.handed.acquire(handovers++);
        FAB_UNROLL
        for (int i = 0; WITH_WEIGHTS && i < TILE_N / 16; i++)
            control.handover.weights[i][thread()] = p_reg.vector(i);
        control.handover.factors[thread()] = {factor[0], factor[1]};
        done.arrive();
    }

    template <bool WITH_WEIGHTS>
    FAB_DEVICE void take_over(float (&factor)[2])
    {
        control.handed.wait(handovers);
        FAB_UNROLL
        for (int i = 0; WITH_WEIGHTS && i < TILE_N / 16; i++)
            p_reg.set_vector(i, control.handover.weights[i][thread()]);
        const float2 both = control.handover.factors[thread()];
        factor[0] = both.x, factor[1] = both.y;
        control.handed.release(handovers++);
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    prefetch_maps(maps);
    clear_queries(Shared().q.base, Shared().k.base);
    specialise<72>(
        a,
        [&] {
            Control &control = Shared().control;
            control.tiles.init(2 * producer_lanes(a) + 1);
            control.q.init(WARPGROUP_THREADS);
            control.handed.init(WARPGROUP_THREADS, WARPGROUP_THREADS);
            control.k.init(WARPGROUP_THREADS, producer_lanes(a));
            for (Ring<STAGES> &v : control.v)
                v.init(WARPGROUP_THREADS, producer_lanes(a));
        },
        [&](int warp, bool even) { produce(a, maps, warp, even); },
        [&](int warpgroup, int warp) {
            if (warpgroup == LEFT)
                Consumer(a, warp).run<LEFT>();
            else
                Consumer(a, warp).run<RIGHT>();
            await_products<0>(); // none is running, but without this ptxas 12.1 serialises them all
        },
        producer_lanes(a));
}
