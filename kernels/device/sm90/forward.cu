// The forward pass on wgmma and TMA, for SM 9.0.
//
// One persistent block to an SM. Three producers stream Q, K and V into shared memory, and
// each consumer warpgroup owns 64 rows of queries. The tensor cores are kept busy in three ways:
//
//  - Within a warpgroup, a step starts S = Q K' for this block of keys and O += P V for the one
//    before, then begins on the softmax of S while the second product runs.
//  - Between warpgroups, turns at starting products put one's softmax under another's products.
//  - Between tiles, steps carry straight on: the first Q K' of a tile runs behind the last P V of
//    the one before, so a short sequence pays for no ramp up or down.
//
// Only a tile's first block looks for its maximum; later ones keep their scores until their weights
// have proved small enough. A warpgroup skips the blocks that only the tile's other rows see.
//
// In a cluster, two blocks take the rows of one tile, and each load of K and V fills both. That
// saves no cycles, but it halves the reads of L2, and a GPU at its power limit then runs faster.
//
// For FP8, one more warpgroup may stand between the producer of V and the consumers (see
// widen.cuh).
#include "../common/dropout.cuh"
#include "staged_output.cuh"

using namespace fab;

namespace
{

constexpr bool PING_PONG = (OPTIONS & FAB_PING_PONG) != 0;
constexpr bool INNER_LOOP = (OPTIONS & FAB_INNER_LOOP) != 0;
static_assert(!INNER_LOOP || (STAGES > 2 && !(FEATURES & ~FAB_PLAIN)));
constexpr int PRODUCER_REGISTERS = CONSUMERS > 2 ? 32 : WIDENS ? 48 : SPLITS ? 56 : 40;

// The weights of so many keys are worked out while P V still reads the last ones, and wait in
// registers of their own. The rest are left until they can be rounded, which then takes no time.
constexpr int early_keys()
{
    if (CONSUMERS > 2 || WIDENS)
        return HEAD_DIM_V <= 64 || IS_FP8 ? 0 : 16;
    if ((BIASED && HEAD_DIM == 128) || (IS_FP8 && CLUSTER > 1))
        return 16;
    if (BIASED || HEAD_DIM_V > 192 || (HEAD_DIM_V > 64 && FEATURES != FAB_PLAIN))
        return 32;
    return TILE_N - TILE_N * 3 / 64 * 8;
}
constexpr int EARLY_KEYS = early_keys();

// TMA takes a while to read the first piece of a wide output. So that one goes before the next
// tile's first scores, and the others wait in registers until its first weights are made. Nor is
// such an output cleared: the first P V replaces it. Only a plain kernel has registers for this.
constexpr bool DEFERS = HEAD_DIM_V > 192 && FEATURES == FAB_PLAIN;

class Consumer
{
  public:
    FAB_DEVICE Consumer(const fab_args &args, const fab_tensor_map &out, int which, int warp)
        : a(args), out_map(out), warpgroup(which), warp_row(16 * warp)
    {
    }

    FAB_DEVICE void run()
    {
        if constexpr (DEFERS) {
            o_reg.clear();
            pin(o_reg);
        }
        if (warpgroup == CONSUMERS - 1)
            pass_turn();
        for (bool more = next_block() && resume(); more; more = end_tile())
            sweep();
        await_stores();
    }

  private:
    const fab_args &a;
    const fab_tensor_map &out_map;
    const int warpgroup, warp_row;
    const Shared smem;
    Control &control = smem.control;
    unsigned tile = ~0u;            // counts this block's tiles
    unsigned n = ~0u;               // counts its blocks of keys
    int place = 0, first_place = 0; // in the tile's list
    Span seen;                      // the places that this warpgroup works on
    int block;
    Span unmasked; // blocks of keys
    OnlineSoftmax softmax;
    float exp_scale = a.exp_scale;
    const Dropout dropout = Dropout::of(a);
    PackedFragment<HELD ? HELD : QueryTile::COLUMNS> q_reg;
    ScoreTerms<Major::K, TILE_N> terms{a};
    Fragment<TILE_N> s_reg;
    PackedFragment<TILE_N> p_reg;
    Fragment<HEAD_DIM_V> o_reg;
    StagedOutput staged;
    bool summing = true;  // if not, the next P V replaces o_reg
    bool follows = false; // this tile's first scores were started behind the last one's output

    // Gets the scores of the first block from here that it sees. False if there is none.
    FAB_DEVICE bool resume()
    {
        while (SKIPS && !seen.contains(place)) {
            skip_keys();
            pass_turn();
            if (!skip_values())
                return false;
        }
        await_first_operands();
        prepare_products(false);
        start_scores();
        pass_turn();
        end_scores<0>();
        return true;
    }

    // From a tile's first scores to its last weights.
    FAB_DEVICE void sweep()
    {
        if constexpr (HOLD_Q)
            control.q[warpgroup].release(tile);
        shape_scores(Nothing());
        WeightSums sums = WeightSums::untried();
        if constexpr (DEFERS) {
            weigh_refused(sums, true);
            if (follows)
                end_store(tile - 1);
            summing = false;
        } else {
            o_reg.clear();
        }
        for (bool first = true;; first = false) {
            if constexpr (!DEFERS)
                weigh_refused(sums, first);
            await_next_keys();
            do {
                if (place == seen.begin)
                    return;
                sums = INNER_LOOP && next_is_inner() ? inner_steps() : step<false>();
            } while (softmax.accept(sums, exp_scale));
            if constexpr (DEFERS)
                weigh_refused(sums, false);
        }
    }

    FAB_DEVICE void weigh_refused(WeightSums sums, bool first)
    {
        float factor[2];
        softmax.admit_refused(s_reg, sums, exp_scale, factor);
        if (!first)
            o_reg.scale_rows(factor);
        softmax.exponentiate(s_reg, exp_scale);
        round_weights(s_reg);
    }

    // An inner block needs no mask or softcap, and is not the last that this warpgroup sees.
    FAB_DEVICE int last_inner() const { return max(unmasked.begin, seen.begin + 1); }

    FAB_DEVICE bool next_is_inner() const
    {
        return place > last_inner() & place <= unmasked.end & !capped(a);
    }

    // Up to the last inner block, or to one whose weights are refused. Gives the sums still to add.
    FAB_DEVICE WeightSums inner_steps()
    {
        control.v().wait(n);
        WeightSums sums;
        bool accepted;
        do {
            sums = step<INNER_LOOP>();
            accepted = softmax.accept(sums, exp_scale);
        } while (accepted & place > last_inner());
        return accepted ? WeightSums{} : sums;
    }

    // Adds this block of keys to the output, and tries the weights of the next. If that is INNER,
    // this one's values have come, and the step has no branch but one wait.
    template <bool INNER>
    FAB_DEVICE WeightSums step()
    {
        place--, n++;
        if constexpr (INNER)
            take_turn();
        else
            prepare_products(true);
        start_scores();
        start_output<INNER>();
        pass_turn();
        Trial trial = softmax.trial(exp_scale);
        if constexpr (INNER)
            end_scores<1, INNER>();
        else
            shape_scores([&] { end_scores<1>(); });
        Fragment<TILE_N> weights;
        if constexpr (EARLY_KEYS > 0) {
            trial.weigh<0, EARLY_KEYS>(weights, s_reg);
            pin(reinterpret_cast<Fragment<EARLY_KEYS> &>(weights));
        }
        // ptxas cannot lift the wait for the product above this one's loop. It would otherwise put
        // it before the exponentials, which then overlap nothing.
        if constexpr (INNER)
            control.k.wait(n + 1, control.stored_v, n);
        else
            await_next_keys();
        end_output<0>();
        pin(s_reg);
        trial.weigh<EARLY_KEYS, TILE_N>(weights, s_reg);
        round_weights(weights);
        pin(p_reg);
        return trial.sums;
    }

    // Adds its last block, writes it, and gets the next one's first scores. False if there is none.
    FAB_DEVICE bool end_tile()
    {
        const OnlineSoftmax finished = softmax;
        const unsigned which = tile;
        seen = {};
        const bool more = next_block();
        follows = seen.contains(place);
        if (follows) {
            prepare_products(true);
            start_output();
            pass_turn();
            begin_store<1>(which, finished, [&] {
                await_first_operands(); // Q has had only one step to come
                fence_gathered(a, Nothing());
                start_scores();
            });
            if constexpr (!DEFERS)
                end_store(which);
            end_scores<0>();
            return true;
        }
        if (more)
            skip_keys();
        fence_gathered(a, [&] { control.v().wait(n - 1); });
        start_output();
        if (more)
            pass_turn();
        begin_store<0>(which, finished, Nothing());
        end_store(which);
        return SKIPS && more && skip_values() && resume();
    }

    // False if there is none, in this tile or another.
    FAB_DEVICE bool next_block()
    {
        n++;
        if (place-- > first_place)
            return true;
        if (!control.tiles.wait(++tile))
            return false;
        open_tile();
        return true;
    }

    FAB_DEVICE Rows rows_of(const QueryWork &w) const
    {
        return {a, w, w.query[row_group_of(warpgroup)]};
    }

    FAB_DEVICE void open_tile()
    {
        const QueryWork &w = control.tiles[tile];
        const Span blocks = w.blocks, mine = rows_of(w).queries(warp_row, FAB_WARP_ROWS);
        place = blocks.end - 1;
        first_place = blocks.begin;
        seen = SKIPS ? w.seen[row_group_of(warpgroup)] : blocks;
        unmasked = w.sequence.band(a).whole_blocks(mine.begin, mine.size(), TILE_N);
        softmax = {};
        if constexpr (IS_FP8)
            exp_scale = a.exp_scale * w.descales.exp;
        if (SKIPS && seen.empty()) {
            control.q[warpgroup].wait(tile);
            control.q[warpgroup].release(tile);
            control.tiles.release(tile);
        }
    }

    FAB_DEVICE void await_first_operands()
    {
        control.q[warpgroup].wait(tile);
        if constexpr (HELD > 0)
            load_rows(q_reg, smem.q[warpgroup], warp_row);
        control.k.wait(n);
    }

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

    // These two keep in step with the other warpgroups, over a block that this one does not see.
    FAB_DEVICE void skip_keys()
    {
        control.k.wait(n);
        control.k.release_together(n);
        take_turn();
    }

    FAB_DEVICE bool skip_values()
    {
        control.v().wait(n);
        control.v().release_together(n);
        return next_block();
    }

    FAB_DEVICE void await_next_keys()
    {
        if (place > seen.begin)
            control.k.wait(n + 1);
    }

    // Its fence serves for the keys too, if they are there.
    FAB_DEVICE void prepare_products(bool with_output)
    {
        terms.fetch_bias(control.bias[warpgroup], n, smem.bias[warpgroup * BIAS_STAGES], warp_row);
        const QueryWork &w = control.tiles[tile];
        const ListedBlock listed = w.list.at(a, place);
        block = listed.block;
        terms.fetch_mask(listed.holed, w.sequence.batch, w.head, w.query[warpgroup] + warp_row,
                         block * TILE_N);
        fence_gathered(a, [&] {
            if (!WIDENS && with_output)
                control.v().wait(n - 1);
        });
        take_turn();
    }

    FAB_DEVICE void start_scores()
    {
        const auto keys = operand<Major::K>(smem.k[control.k.buffer(n)]);
        if constexpr (HOLD_Q)
            start_product<Into::FRESH>(s_reg, q_reg, keys);
        else if constexpr (HELD > 0)
            start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.q[warpgroup]), keys, &q_reg);
        else
            start_product<Into::FRESH>(s_reg, operand<Major::K>(smem.q[warpgroup]), keys);
    }

    template <int PENDING, bool INNER = false>
    FAB_DEVICE void end_scores()
    {
        await_products<PENDING>(s_reg);
        control.k.release_together(n);
        if (!HOLD_Q && !INNER && place == seen.begin)
            control.q[warpgroup].release(tile);
    }

    // Of the block before.
    template <bool INNER = false>
    FAB_DEVICE void start_output()
    {
        if constexpr (!INNER)
            control.v().wait(n - 1);
        start_product<Into::SUM>(o_reg, p_reg,
                                 operand<Major::MN>(smem.v[control.v().buffer(n - 1)]), summing);
        summing = true;
    }

    template <int PENDING>
    FAB_DEVICE void end_output()
    {
        await_products<PENDING>(o_reg);
        control.v().release_together(n - 1);
    }

    // Applies the softcap, the bias and the masks, once await() has waited for the scores.
    template <class Await>
    FAB_DEVICE void shape_scores(Await await)
    {
        const bool masked = !unmasked.contains(block);
        RowMask mask = {}; // or the compiler would keep the last one for a whole step
        if (masked)
            mask = rows_of(control.tiles[tile]).mask(warp_row);
        await();
        // One branch for most blocks, where a register can be spared for its condition.
        if (BIASED | has(FABATTN_FEATURE_PAGED) | masked | capped(a)) {
            apply_softcap(a, s_reg, IS_FP8 ? control.tiles[tile].descales.tanh : 1);
            terms.apply(s_reg);
            if (masked)
                mask.cut(s_reg, block * TILE_N);
        }
    }

    // Once p_reg is free.
    FAB_DEVICE void round_weights(const Fragment<TILE_N> &weights)
    {
        p_reg.round_from(weights);
        if constexpr (has(FABATTN_FEATURE_DROPOUT)) {
            const QueryWork &w = control.tiles[tile];
            dropout.stream(w.sequence.batch, w.head)
                .apply(a, p_reg, rows_of(w).query(warp_row), block * TILE_N);
        }
    }

    // For a tile whose last product has started. Behind that, start() starts PENDING others.
    template <int PENDING, class Start>
    FAB_DEVICE void begin_store(unsigned which, const OnlineSoftmax &finished, Start start)
    {
        const QueryWork &w = control.tiles[which];
        float scale[2];
        rows_of(w).close(warp_row, finished, scale, IS_FP8 ? w.descales : Descales{});
        if constexpr (!DEFERS)
            start();
        end_output<DEFERS ? 0 : PENDING>();
        if constexpr (SPLITS)
            return rows_of(w).store(warp_row, o_reg, scale);
        clear_blind_rows(o_reg, scale);
        staged.begin(target(w), o_reg, scale, [&] {
            if constexpr (DEFERS)
                start();
        });
    }

    FAB_DEVICE void end_store(unsigned which)
    {
        staged.end(target(control.tiles[which]));
        control.tiles.release(which);
    }

    FAB_DEVICE StagedOutput::Target target(const QueryWork &w) const
    {
        return {smem.out[WARPGROUP_WARPS * warpgroup + warp_row / FAB_WARP_ROWS], out_map, w,
                rows_of(w).query(warp_row)};
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a, const __grid_constant__ fab_tensor_maps maps)
{
    prefetch_maps(maps);
    if constexpr (SPLITS)
        clear_queries(Shared().q.base, Shared().k.base);
    specialise<PRODUCER_REGISTERS>(
        a,
        [&] {
            Control &control = Shared().control;
            // Its followers load V, each block's Q and the bias, and widen V.
            control.tiles.init(producer_lanes(a) + CLUSTER + has_bias(a) +
                               (WIDENS ? WARPGROUP_THREADS : 0));
            for (Ring<1> &q : control.q)
                q.init(WARPGROUP_THREADS);
            for (int i = 0; BIASED && i < CONSUMERS; i++)
                control.bias[i].init(WARPGROUP_THREADS);
            control.k.init(CLUSTER * CONSUMER_THREADS, producer_lanes(a));
            control.stored_v.init(WIDENS ? WARPGROUP_THREADS : CLUSTER * CONSUMER_THREADS,
                                  producer_lanes(a));
            if constexpr (WIDENS)
                control.widened_v.init(CONSUMER_THREADS, WARPGROUP_THREADS);
        },
        [&](int warp, bool even) { produce(a, maps, warp, even); },
        [&](int warpgroup, int warp) { Consumer(a, maps.out, warpgroup, warp).run(); },
        producer_lanes(a), [] { widen_values(Shared().v); });
}
