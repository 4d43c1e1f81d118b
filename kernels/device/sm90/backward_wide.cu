// The backward pass for SM 9.0 where one of dK and dV fills most of a warpgroup's
// registers. So both warpgroups take the same 64 keys, and share out the products instead:
//
//   values   S' = K Q'     P'    dV += P' dO    left of dQ, one step late
//   keys     dP' = V dO'   dS'   dK += dS' Q    right of dQ
//
// The first hands P' to the second, thread to thread, and gets dS' back.
#include "backward.cuh"

#include <type_traits>

using namespace fab;

namespace
{

// dS' of step n + 2 is written after the weights of that step, and so after dQ of step n.
constexpr int DS_BUFFERS = 2;
using Weights = std::conditional_t<ROUNDED_P, PackedScores, Scores>;
constexpr int WEIGHT_VECTORS = sizeof(Weights) / 16;
constexpr int WEIGHT_BYTES = WARPGROUP_THREADS * sizeof(Weights);
constexpr int LEFT_COLUMNS = HEAD_DIM / CONSUMERS / 64 * 64;
static_assert(HEAD_DIM_V == HEAD_DIM);
static_assert(TILE_N == FAB_WARPGROUP_ROWS && TILE_M == FAB_WARPGROUP_ROWS);

struct Signals {
    Signal<1> weights;
    Signal<DS_BUFFERS> ds;

    FAB_DEVICE void init()
    {
        weights.init(WARPGROUP_THREADS);
        ds.init(WARPGROUP_THREADS);
    }
};

using Shared = BackwardShared<DS_BUFFERS * ScoreTile::BYTES + WEIGHT_BYTES, Signals>;

template <Gradient WHICH>
class Consumer
{
  public:
    FAB_DEVICE Consumer(const fab_args &args, int warp) : a(args), warp_row(16 * warp) {}

    FAB_DEVICE void run()
    {
        for (unsigned tile = 0; control.tiles.wait(tile); tile++) {
            const Work &w = control.tiles[tile];
            sum_reg.clear();
            const QueryWalk walk(a, w);
            if (!walk.done()) {
                control.v.wait(loads);
                control.k.wait(loads);
                if constexpr (WHICH == Gradient::V)
                    sweep_values(w, walk);
                else
                    sweep_keys(w, walk);
                control.k.release(loads++);
            }
            if constexpr (WHICH == Gradient::V)
                sum_reg.scale_rows({P_UNSCALE, P_UNSCALE});
            store_key_gradient(a, w, WHICH, sum_reg, warp_row, 0);
            control.tiles.release(tile);
        }
    }

  private:
    static constexpr int DQ_COLUMN = WHICH == Gradient::V ? 0 : LEFT_COLUMNS;
    static constexpr int DQ_COLUMNS = WHICH == Gradient::V ? LEFT_COLUMNS : HEAD_DIM - LEFT_COLUMNS;

    const fab_args &a;
    const int warp_row;
    const Shared smem;
    Shared::Control &control = smem.control;
    const ScoreTile ds_smem = {smem.scratch};
    unsigned loads = 0; // of K and V
    unsigned n = 0;     // steps
    Fragment<HEAD_DIM> sum_reg;

    FAB_DEVICE void sweep_values(const Work &w, QueryWalk walk)
    {
        const KeyRows keys(a, w, warp_row);
        control.v.release(loads);
        start_dv(keys, walk);
        await_products<0>(sum_reg);
        control.queries.release(n++);
        for (walk.advance(); !walk.done(); walk.advance()) {
            start_dv(keys, walk);
            finish_step(w, n - 1);
        }
        Fragment<DQ_COLUMNS> dq_reg;
        start_dq(dq_reg, n - 1);
        send_dq(w, dq_reg, n - 1);
    }

    FAB_DEVICE void sweep_keys(const Work &w, QueryWalk walk)
    {
        const KeyRows keys(a, w, warp_row);
        for (; !walk.done(); walk.advance()) {
            start_dk(keys, walk);
            finish_step(w, n);
        }
        control.v.release(loads);
    }

    // 16 bytes of this thread's weights, on their way to the same thread of the other warpgroup.
    FAB_DEVICE auto &handed(int i) const
    {
        const int thread = unhoisted(threadIdx.x) % WARPGROUP_THREADS;
        return shared_object<decltype(Weights().vector(0))>(ds_smem[DS_BUFFERS].base +
                                                            16 * (i * WARPGROUP_THREADS + thread));
    }

    FAB_DEVICE void start_dv(const KeyRows &keys, const Visit &visit)
    {
        const int stage = control.queries.buffer(n);
        Scores s_reg;
        PackedScores p_reg;
        control.queries.wait(n);
        const ScoreGradients gradients(a, control.stats[stage]);
        Terms terms = smem.fetch_terms(a, keys, visit, n, 0, warp_row);
        start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.k),
                                   operand<Major::K>(smem.q[stage]));
        await_products<0>(s_reg);
        terms.apply(s_reg);
        gradients.weigh(s_reg, keys, visit.block, p_reg);
        start_product<Into::SUM>(sum_reg, p_reg, operand<Major::MN>(smem.dout[stage]));
        if (n > 0)
            control.signals.ds.wait(n - 1); // the last weights have been taken
        if constexpr (!ROUNDED_P) {
            hand_over(s_reg);
        } else if (capped(a)) {
            PackedScores weights;
            weights.round_from(s_reg);
            hand_over(weights);
        } else {
            hand_over(p_reg);
        }
    }

    template <class F>
    FAB_DEVICE void hand_over(const F &weights) const
    {
        FAB_UNROLL
        for (int i = 0; i < WEIGHT_VECTORS; i++)
            handed(i) = weights.vector(i);
        control.signals.weights[n].arrive();
    }

    FAB_DEVICE void start_dk(const KeyRows &keys, const Visit &visit)
    {
        const int stage = control.queries.buffer(n);
        Scores dp_reg;
        Weights weights;
        PackedScores ds_reg;
        control.queries.wait(n);
        ScoreGradients gradients(a, control.stats[stage]);
        gradients.load_deltas();
        start_product<Into::FRESH>(dp_reg, operand<Major::K>(smem.v),
                                   operand<Major::K>(smem.dout[stage]));
        control.signals.weights.wait(n);
        FAB_UNROLL
        for (int i = 0; i < WEIGHT_VECTORS; i++)
            weights.set_vector(i, handed(i));
        await_products<0>(dp_reg);
        gradients.differentiate(dp_reg, weights, ds_reg);
        start_product<Into::SUM>(sum_reg, ds_reg, operand<Major::MN>(smem.q[stage]));
        store_rows(ds_smem[n % DS_BUFFERS], warp_row, ds_reg);
        publish_to_async_units();
        control.signals.ds[n].arrive();
        add_dbias(a, keys, visit, ds_reg);
    }

    FAB_DEVICE void start_dq(Fragment<DQ_COLUMNS> &dq_reg, unsigned which) const
    {
        control.signals.ds.wait(which);
        start_product<Into::FRESH>(dq_reg, operand<Major::MN>(ds_smem[which % DS_BUFFERS]),
                                   operand<Major::MN>(smem.k, DQ_COLUMN));
    }

    // Ends step n, with this warpgroup's piece of dQ for step `which`.
    FAB_DEVICE void finish_step(const Work &w, unsigned which)
    {
        Fragment<DQ_COLUMNS> dq_reg;
        start_dq(dq_reg, which);
        await_products<1>(sum_reg);
        control.queries.release(n++);
        send_dq(w, dq_reg, which);
    }

    FAB_DEVICE void send_dq(const Work &w, Fragment<DQ_COLUMNS> &dq_reg, unsigned which)
    {
        const SharePiece<DQ_COLUMNS> piece = {a, warp_row, DQ_COLUMN};
        const Share share = control.shares.wait(which);
        await_products<0>(dq_reg);
        if (share.last)
            piece.finish(w, share, dq_reg);
        else
            piece.add(share, dq_reg);
        control.shares.deliver(WHICH == Gradient::K, which);
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    specialise<24>(
        a, [] { Shared().init(); },
        [&](int warp, bool) { Shared().produce<false>(a, maps, warp, [](auto...) {}); },
        [&](int warpgroup, int warp) {
            if (warpgroup == 0)
                Consumer<Gradient::V>(a, warp).run();
            else
                Consumer<Gradient::K>(a, warp).run();
        });
}
