// The backward pass for SM 9.0, where dK and dV both fit a warpgroup's registers.
//
// Each consumer warpgroup owns 64 keys, and their dK and dV. Only dQ = dS K needs both: dS' goes
// through shared memory, and the warpgroups take the pieces of dQ in turn. They do so one step
// late, so that neither waits for the other, and they drift until one's arithmetic lies under the
// other's products.
#include "backward.cuh"

#include <type_traits>

using namespace fab;

namespace
{

// Shared memory's bandwidth bounds the products, so spare registers hold these columns of K and V.
constexpr int HELD_K = !(OPTIONS & FAB_HOLD) ? 0 : HEAD_DIM <= 96 ? HEAD_DIM : 64;
constexpr int HELD_V = HELD_K > 0 && HEAD_DIM <= 80 ? HEAD_DIM_V : 0;
template <int COLUMNS>
using Held = std::conditional_t<(COLUMNS > 0), PackedFragment<COLUMNS>, Nothing>;

static_assert(!ROUNDED_P || (FEATURES & ~FAB_BIAS) == 0);
static_assert(TILE_N == CONSUMERS * FAB_WARPGROUP_ROWS);

// A warpgroup writes step n's dS' once it has seen the other's of step n - 1. The other may then
// still have to read that of step n - 2, but no older one.
constexpr int DS_BUFFERS = 3;

struct Signals {
    Signal<DS_BUFFERS> ds;

    FAB_DEVICE void init() { ds.init(CONSUMER_THREADS); }
};

// A piece of dQ has 64 rows, and one panel or all the columns.
constexpr int DQ_COLUMNS = OPTIONS & FAB_WHOLE_DQ ? HEAD_DIM : 64;
constexpr int PIECES_ACROSS = HEAD_DIM / DQ_COLUMNS;
constexpr int PIECES = TILE_M / FAB_WARPGROUP_ROWS * PIECES_ACROSS;
static_assert(HEAD_DIM % DQ_COLUMNS == 0 && PIECES <= 2 * CONSUMERS);
using Piece = SharePiece<DQ_COLUMNS>;
using Gradients = Fragment<DQ_COLUMNS>;

// A piece is staged for TMA. If it is alone in reading a panel of dS', and as large, it takes that
// panel's place: it has been drained by the time that either warpgroup writes there again.
// Otherwise each warpgroup has a buffer for it, or else adds from registers.
constexpr int PIECE_BYTES = WARPGROUP_WARPS * Piece::BYTES;
constexpr int DS_BYTES = DS_BUFFERS * ScoreTile::BYTES;
constexpr int ROOM = SHARED_BYTES - INPUT_BYTES - DS_BYTES - int(sizeof(BackwardControl<Signals>));
constexpr bool STAGES_IN_PLACE = PIECES == CONSUMERS && HEAD_DIM == 64;
constexpr bool STAGES_APART =
    !STAGES_IN_PLACE && PIECES <= CONSUMERS && CONSUMERS * PIECE_BYTES <= ROOM;
constexpr bool STAGED = STAGES_IN_PLACE || STAGES_APART;
static_assert(!STAGES_IN_PLACE || PIECE_BYTES == ScoreTile::PANEL_BYTES);

using Shared = BackwardShared<DS_BYTES + (STAGES_APART ? CONSUMERS * PIECE_BYTES : 0), Signals>;

// A warpgroup's first piece of share n. From PIECES, it has none.
FAB_DEVICE unsigned first_piece(int warpgroup, unsigned n)
{
    return (warpgroup + n * PIECES) % CONSUMERS;
}

FAB_DEVICE Piece piece_at(const fab_args &a, unsigned index, int warp_row)
{
    const int row = PIECES == PIECES_ACROSS ? 0 : index / PIECES_ACROSS * FAB_WARPGROUP_ROWS;
    return {a, row + warp_row, int(index % PIECES_ACROSS * DQ_COLUMNS)};
}

FAB_DEVICE uint32_t staging_buffer(int warpgroup, int warp_row, unsigned n)
{
    return Shared().scratch + (STAGES_IN_PLACE ? n % DS_BUFFERS * ScoreTile::BYTES : DS_BYTES) +
           (warpgroup * FAB_WARPGROUP_ROWS + warp_row) * (Piece::BYTES / FAB_WARP_ROWS);
}

// The consumers' stores are ordered before this by the barrier that delivered them.
FAB_DEVICE void send_staged(const fab_args &a, int warpgroup, const Share &share, unsigned n)
{
    if (first_piece(warpgroup, n) >= PIECES)
        return;
    publish_to_async_units();
    FAB_UNROLL
    for (int row = 0; row < FAB_WARPGROUP_ROWS; row += FAB_WARP_ROWS)
        piece_at(a, first_piece(warpgroup, n), row).send(share, staging_buffer(warpgroup, row, n));
    commit_stores();
}

template <int PRODUCTS>
using Pending = std::integral_constant<int, PRODUCTS>;

class Consumer
{
  public:
    FAB_DEVICE Consumer(const fab_args &args, int which, int warp)
        : a(args), warpgroup(which), key_row(warpgroup * FAB_WARPGROUP_ROWS), warp_row(16 * warp)
    {
    }

    FAB_DEVICE void run()
    {
        for (unsigned tile = 0; control.tiles.wait(tile); tile++) {
            const Work &w = control.tiles[tile];
            dk_reg.clear();
            dv_reg.clear();
            const QueryWalk walk(a, w);
            if (!walk.done())
                sweep(w, walk);
            dv_reg.scale_rows({P_UNSCALE, P_UNSCALE});
            store_key_gradient(a, w, Gradient::V, dv_reg, key_row + warp_row, 0);
            store_key_gradient(a, w, Gradient::K, dk_reg, key_row + warp_row, 0);
            control.tiles.release(tile);
        }
    }

  private:
    const fab_args &a;
    const int warpgroup, key_row, warp_row;
    const Shared smem;
    Shared::Control &control = smem.control;
    const ScoreTile ds_smem = {smem.scratch};
    const Dropout dropout = Dropout::of(a);
    unsigned loads = 0; // of K and V
    unsigned n = 0;     // steps
    Held<HELD_K> k_reg;
    Held<HELD_V> v_reg;
    Fragment<HEAD_DIM> dk_reg;
    Fragment<HEAD_DIM_V> dv_reg;

    FAB_DEVICE void sweep(const Work &w, QueryWalk walk)
    {
        const KeyRows keys(a, w, key_row + warp_row);
        control.v.wait(loads);
        control.k.wait(loads);
        hold(k_reg, smem.k);
        hold(v_reg, smem.v);

        step<true>(keys, walk);
        for (walk.advance(); !walk.done(); walk.advance())
            step<false>(keys, walk);
        control.v.release(loads);

        control.signals.ds.wait(n - 1);
        add_dq(w, [&](auto) {
            if constexpr (STAGES_APART)
                await_drain(2);
        });
        control.k.release(loads++);
    }

    // One block of queries; unless it is the FIRST, also dQ for the one before.
    template <bool FIRST>
    FAB_DEVICE void step(const KeyRows &keys, const Visit &visit)
    {
        const int stage = control.queries.buffer(n);
        const QueryTile q = smem.q[stage];
        const OutputTile dout = smem.dout[stage];
        Scores s_reg, dp_reg;
        PackedScores p_reg, ds_reg;

        control.queries.wait(n);
        ScoreGradients gradients(a, control.stats[stage]);
        Terms terms = smem.fetch_terms(a, keys, visit, n, warpgroup, warp_row);
        start_scores(s_reg, k_reg, smem.k, q);
        if constexpr (!LATE_DP)
            start_scores(dp_reg, v_reg, smem.v, dout);
        gradients.draw(dropout, keys, visit);
        await_products<LATE_DP ? 0 : 1>(s_reg);
        terms.apply(s_reg);
        gradients.weigh(s_reg, keys, visit.block, p_reg);
        gradients.load_deltas();
        start_product<Into::SUM>(dv_reg, p_reg, operand<Major::MN>(dout));
        if constexpr (LATE_DP)
            start_scores(dp_reg, v_reg, smem.v, dout);
        await_products<LATE_DP ? 0 : 1>(dp_reg);
        if constexpr (ROUNDED_P)
            gradients.differentiate(dp_reg, p_reg, ds_reg);
        else
            gradients.differentiate(dp_reg, s_reg, ds_reg);
        start_product<Into::SUM>(dk_reg, ds_reg, operand<Major::MN>(q));

        if constexpr (!FIRST)
            control.signals.ds.wait(n - 1);
        // The other warpgroup waits for dS', so it is published at once. In place it would first
        // wait for a drain, and does better under the product for dQ.
        if constexpr (!STAGES_IN_PLACE || FIRST)
            publish<FIRST>(ds_reg);
        add_dbias(a, keys, visit, ds_reg);
        const auto end_step = [&](auto pending) {
            if constexpr (STAGES_IN_PLACE && !FIRST)
                publish<FIRST>(ds_reg);
            if constexpr (STAGES_APART && !FIRST)
                await_drain(2);
            await_products<decltype(pending)::value>(dk_reg, dv_reg);
            control.queries.release(n);
        };
        if constexpr (FIRST)
            end_step(Pending<0>());
        else
            add_dq(keys.w, end_step);
        n++;
    }

    template <bool FIRST>
    FAB_DEVICE void publish(const PackedScores &ds_reg) const
    {
        if constexpr (STAGES_IN_PLACE)
            await_drain(FIRST ? 1 : 2);
        store_rows(ds_smem[control.signals.ds.buffer(n)], key_row + warp_row, ds_reg);
        publish_to_async_units();
        control.signals.ds[n].arrive();
    }

    // For the share of `back` steps ago.
    FAB_DEVICE void await_drain(unsigned back) const
    {
        if (n >= back)
            control.shares.await_drain(warpgroup, n - back);
    }

    template <class Registers, class Own>
    FAB_DEVICE void hold(Registers &held, Own own) const
    {
        if constexpr (!std::is_same_v<Registers, Nothing>)
            load_rows(held, own, key_row + warp_row);
    }

    // S' or dP'.
    template <class Registers, class Own, class Other>
    FAB_DEVICE void start_scores(Scores &scores, Registers &held, Own own, Other other) const
    {
        const auto left = operand<Major::K>(own, key_row);
        if constexpr (std::is_same_v<Registers, Nothing>)
            start_product<Into::FRESH>(scores, left, operand<Major::K>(other));
        else
            start_product<Into::FRESH>(scores, left, operand<Major::K>(other), &held);
    }

    // This warpgroup's pieces of dQ for step n - 1. It calls `meanwhile` once the first has
    // started, with the number of its products that are pending.
    template <class Meanwhile>
    FAB_DEVICE void add_dq(const Work &w, Meanwhile meanwhile)
    {
        const unsigned first = first_piece(warpgroup, n - 1);
        if (PIECES >= CONSUMERS || first < PIECES) {
            add_piece(w, first, meanwhile);
        } else {
            meanwhile(Pending<0>());
            control.shares.wait(n - 1);
        }
        if (PIECES > CONSUMERS && first + CONSUMERS < PIECES)
            add_piece(w, first + CONSUMERS, [](auto) {});
        control.shares.deliver(warpgroup, n - 1);
    }

    template <class Meanwhile>
    FAB_DEVICE void add_piece(const Work &w, unsigned index, Meanwhile meanwhile)
    {
        const Piece piece = piece_at(a, index, warp_row);
        const ScoreTile ds = ds_smem[control.signals.ds.buffer(n - 1)];
        Gradients dq_reg;
        start_product<Into::FRESH>(dq_reg, operand<Major::MN>(ds, piece.row - warp_row),
                                   operand<Major::MN>(smem.k, piece.column));
        meanwhile(Pending<1>());
        const Share &posted = control.shares.wait(n - 1);
        const bool last = posted.last;
        await_products<0>(dq_reg);

        if constexpr (STAGES_IN_PLACE)
            asm volatile("bar.sync %0, 128;" ::"r"(1 + warpgroup) : "memory");
        if (last)
            piece.finish(w, posted, dq_reg);
        else if constexpr (STAGED)
            piece.stage(dq_reg, staging_buffer(warpgroup, warp_row, n - 1));
        else
            piece.add(posted, dq_reg);
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    specialise<BIASED && HEAD_DIM == 64 ? 40 : 24>(
        a, [] { Shared().init(); },
        [&](int warp, bool) {
            Shared().produce<STAGED>(a, maps, warp,
                                     [&](int warpgroup, const Share &share, unsigned n) {
                                         send_staged(a, warpgroup, share, n);
                                     });
        },
        [&](int warpgroup, int warp) { Consumer(a, warpgroup, warp).run(); });
}
