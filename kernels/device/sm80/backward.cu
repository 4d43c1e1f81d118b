// The backward pass on mma.sync, for SM 7.5 and up (see ../common/gradients.cuh for the plan).
//
// A block keeps TILE_N keys and values in shared memory and walks the queries. Each step is
//
//   S = Q K'    dP = dO V'    P = exp(S - lse)    dS = P (dP - delta)
//   dV += P' dO    dK += dS' Q    dQ += dS K
//
// Shared memory's bandwidth is the bound. So P and dS pass through it, which frees each product to
// share its result among the warps in the squarest pieces, and so to load the least; and half of
// the warps take all of dV, the other half all of dK. The halves also take the products in
// different orders, and only one fetches the queries, so that one's copies, exponentials and
// atomics lie under the other's mma.
#include "../common/dropout.cuh"
#include "../common/gradients.cuh"
#include "../common/scores.cuh"
#include "copy.cuh"
#include "mma.cuh"

#include <stddef.h>

using namespace fab;

namespace
{

using QueryTile = SharedTile<TILE_M, HEAD_DIM>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM>;
using ScoreTile = SharedTile<TILE_M, TILE_N>;
constexpr int STATS_BYTES = TILE_M * FAB_STAGED_STATS_BYTES;
static_assert(RowStats::ROWS * FAB_STAGED_STATS_BYTES == offsetof(RowStats, shift));
static_assert(2 * (KeyTile::BYTES + ScoreTile::BYTES) +
                  STAGES * (2 * QueryTile::BYTES + STATS_BYTES) <=
              SHARED_BYTES - FAB_TASK_BYTES);
static_assert(STAGES == 1 || STAGES == 2);
constexpr int FETCHERS = THREADS / 2;
static_assert(HEAD_DIM_V == HEAD_DIM && STATS_BYTES <= 16 * FETCHERS);

// How many of `warps` to stack down a rows x columns result: what makes their pieces squarest.
constexpr int warps_down(int warps, int rows, int columns)
{
    int best = 0, best_edge = rows + columns + 1;
    for (int down = warps; down >= 1; down /= 2) {
        const int across = warps / down, edge = rows / down + columns / across;
        if (rows % (16 * down) == 0 && columns % (16 * across) == 0 && edge < best_edge) {
            best = down;
            best_edge = edge;
        }
    }
    return best;
}

// This warp's piece of a result that TEAM warps share. If there are too few of 16 x 16, the spare
// warps repeat some.
template <int ALL_ROWS, int ALL_COLUMNS, int TEAM = WARPS>
struct Piece {
    static constexpr int MOST = ALL_ROWS / 16 * (ALL_COLUMNS / 16);
    static constexpr int COUNT = MOST < TEAM ? MOST : TEAM;
    static constexpr int DOWN = warps_down(COUNT, ALL_ROWS, ALL_COLUMNS);
    static_assert(DOWN > 0, "the warps cannot share this tile in pieces of 16 x 16");
    static constexpr int STRIPS = ALL_ROWS / DOWN / 16, COLUMNS = ALL_COLUMNS / (COUNT / DOWN);
    using Sums = Fragment<COLUMNS>[STRIPS];

    const int row = unsigned(warp_id()) % DOWN * 16 * STRIPS;
    const int column = unsigned(warp_id()) / DOWN % (COUNT / DOWN) * COLUMNS;
};

using ScorePiece = Piece<TILE_M, TILE_N>;
using KeyPiece = Piece<TILE_N, HEAD_DIM, WARPS / 2>;
using QueryPiece = Piece<TILE_M, HEAD_DIM>;
static_assert(KeyPiece::COUNT == WARPS / 2 && QueryPiece::COUNT == WARPS);
using Scores = Fragment<ScorePiece::COLUMNS>;

FAB_DEVICE void store_scores(ScoreTile tile, const Scores &f, int row, int column)
{
    if (ScorePiece::COUNT < WARPS && warp_id() >= ScorePiece::COUNT)
        return;
    // The piece lies in one panel, so the swizzle takes its first chunk to the others by an XOR.
    static_assert(ScoreTile::PANEL_COLUMNS % ScorePiece::COLUMNS == 0);
    const uint32_t first =
        tile.at(fragment_row(0), unhoisted(column) / 8, unhoisted(row)) + 2 * fragment_column();
    FAB_UNROLL
    for (int i = 0; i < ScorePiece::COLUMNS / 4; i++) {
        const int group = i / 2, half = i % 2;
        const uint32_t address = (first ^ 16 * group) + 8 * half * ScoreTile::PITCH;
        asm volatile("st.shared.b32 [%0], %1;" ::"r"(address),
                     "r"(pack(f.x[group][2 * half], f.x[group][2 * half + 1])));
    }
}

// The staged RowStats of this thread's two rows of a fragment.
class StatsView
{
  public:
    uint32_t address;

    static FAB_DEVICE StatsView at(uint32_t base, int row)
    {
        const unsigned mine = fragment_row(0), within = mine % RowStats::ROWS;
        return StatsView{base + within * 4 + (mine - within) * FAB_STAGED_STATS_BYTES}.down(row);
    }

    FAB_DEVICE StatsView down(int rows) const { return {address + rows * FAB_STAGED_STATS_BYTES}; }
    FAB_DEVICE float lse(int half) const { return load(half, offsetof(RowStats, lse)); }
    FAB_DEVICE float delta(int half) const { return load(half, offsetof(RowStats, delta)); }

  private:
    // Not through shared_object: with one stage, that sends nvcc 12.4 and 13.0 into an endless
    // loop.
    FAB_DEVICE float load(int half, uint32_t offset) const
    {
        float x;
        asm volatile("ld.shared.f32 %0, [%1];" : "=f"(x) : "r"(down(8 * half).address + offset));
        return x;
    }
};

FAB_DEVICE void add_to_global(float *sum, float x)
{
    asm volatile("red.global.add.f32 [%0], %1;" ::"l"(sum), "f"(x));
}

// A sequence's queries, from its first in head 0.
struct Source {
    const element *q, *dout;
    const RowStats *stats;
    int length;

    FAB_DEVICE const RowStats &stats_of(const fab_args &a, int head, unsigned query) const
    {
        return stats[head * a.dq.stats_per_head + query / RowStats::ROWS];
    }
};

// What a block knows of its tile. It lies in shared memory, since registers are short. Just after
// a barrier no mma hides a load from there, so what is needed then is read before the barrier.
struct Task {
    Work work;
    alignas(8) QueryRange range; // its pairs are loaded together
    Span unmasked;               // blocks of queries
    int strip;                   // of the sequence's first query, in head 0
    int whole;                   // blocks whose dQ is simply added, every row and column of it
    Source source;

    static FAB_DEVICE Task of(const fab_args &a, const Work &w)
    {
        const Sequence &s = w.sequence;
        const bool simple = has_sums(s, TILE_N) && !a.dq.turns && a.p.head_dim == HEAD_DIM;
        return {w,
                QueryRange::of(a, w),
                unmasked_blocks(a, s, w.row, TILE_N),
                strip_of(a, s, 0, 0, TILE_N),
                simple ? s.q_length / TILE_M : 0,
                {s.query_row(a.p.q, 0, 0), s.query_row(a.p.dout, 0, 0), stats_at(a, s, 0, 0),
                 s.q_length}};
    }
};
static_assert(sizeof(Task) <= FAB_TASK_BYTES);
using TaskWalk = Walk<const QueryRange &>;

// Whether a step's scores need a shift, and whether that or a mask.
struct Special {
    bool shifted, any;
};

class Backward
{
  public:
    FAB_DEVICE Backward(const fab_args &args, const Task &its_task)
        : a(args), task(its_task), w(task.work), s(w.sequence)
    {
        clear(sum_reg);
    }

    FAB_DEVICE void run()
    {
        TaskWalk walk(a, task.range);
        if (!walk.done()) {
            fetch_keys(k_smem, a.p.k, a.p.head_dim);
            fetch_keys(v_smem, a.p.v, a.p.head_dim_v);
            fetch_queries(task.source, walk, 0);
            if constexpr (STAGES == 2)
                fetch_dout(task.source, walk, 0);
            commit_copies();
        }
        sample_shift(walk);
#pragma unroll 1
        for (int stage = 0; !walk.done(); stage = (stage + 1) % STAGES) {
            const Visit visit = walk;
            walk.advance();
            step(visit, walk, unhoisted(stage));
        }
        const KeyPiece mine; // worked out anew, so that no register holds it through the loop
        FAB_UNROLL
        for (int strip = 0; strip < KeyPiece::STRIPS; strip++)
            store_key_gradient(a, w, second ? Gradient::K : Gradient::V, sum_reg[strip],
                               mine.row + 16 * strip, mine.column);
    }

  private:
    const fab_args &a;
    const Task &task;
    const Work &w;
    const Sequence &s;
    const KeyTile k_smem = {shared_base()}, v_smem = k_smem[1];
    const QueryTile q_smem = {k_smem[2].base}, do_smem = q_smem[STAGES];
    const ScoreTile p_smem = {do_smem[STAGES].base}, ds_smem = p_smem[1];
    const uint32_t stats_smem = ds_smem[1].base;
    const ScorePiece scores;
    const KeyPiece keys;
    const QueryPiece queries;
    const bool second = warp_id() >= WARPS / 2;   // which half of the warps
    const bool fetches = second == (STAGES == 2); // the faster choice, on an H100
    const Dropout dropout = Dropout::of(a);
    float lane_shift;
    KeyPiece::Sums sum_reg; // dV in the first half, dK in the second

    // With one stage, dO is refilled under S, and Q as soon as dK is done with it.
    FAB_DEVICE void step(const Visit &visit, const TaskWalk &next, int stage)
    {
        const Source source = task.source;
        const bool shifted = __any_sync(ALL_LANES, lane_shift != 0);
        const Span unmasked = task.unmasked;
        const Special special = {shifted, shifted || !unmasked.contains(visit.block)};
        await_copies<0>();
        differentiate_scores(visit, stage, special, [&] {
            if constexpr (STAGES == 1) {
                fetch_dout(source, visit, stage);
            } else if (!next.done()) {
                fetch_queries(source, next, 1 - stage);
                fetch_dout(source, next, 1 - stage);
            }
            commit_copies();
        });
        if constexpr (STAGES == 2)
            sample_shift(next);
        __syncthreads();

#pragma unroll 1
        for (int turn = 0; turn < 2; turn++) {
            if (second == (turn == 0))
                add_to_sum(stage);
            else
                add_dq(visit);
            if (STAGES == 1 && turn == 0) {
                sample_shift(next);
                const Source again = task.source;
                __syncthreads();
                if (!next.done())
                    fetch_queries(again, next, stage);
                commit_copies();
            }
        }
    }

    FAB_DEVICE void add_to_sum(int stage)
    {
        multiply<Major::MN, Major::MN>(sum_reg, second ? ds_smem : p_smem, keys.row,
                                       (second ? q_smem : do_smem)[stage], keys.column);
    }

    FAB_DEVICE void fetch_keys(KeyTile tile, const fabattn_tensor &t, int columns) const
    {
        copy_tile(tile, w.row, s.k_length, columns, s.key_row(t, 0, w.head), t.row_stride);
    }

    static FAB_DEVICE void fetch_rows(QueryTile tile, const element *first, int rows,
                                      const fabattn_tensor &t, int columns, const Visit &visit)
    {
        copy_tile<FETCHERS>(tile, visit.block * TILE_M, rows, columns,
                            first + unsigned(visit.head) * t.head_stride, t.row_stride);
    }

    FAB_DEVICE void fetch_dout(Source from, const Visit &visit, int stage) const
    {
        if (fetches)
            fetch_rows(do_smem[stage], from.dout, from.length, a.p.dout, a.p.head_dim_v, visit);
    }

    // Q, and its rows' lse and delta: a chunk of each for every four.
    FAB_DEVICE void fetch_queries(Source from, const Visit &visit, int stage) const
    {
        if (!fetches)
            return;
        fetch_rows(q_smem[stage], from.q, from.length, a.p.q, a.p.head_dim, visit);
        const unsigned chunk = team_index<FETCHERS>();
        const int query = visit.block * TILE_M + chunk / 2 * RowStats::ROWS;
        if (chunk < STATS_BYTES / 16)
            copy_chunk(stats_smem + stage * STATS_BYTES + 16 * chunk,
                       reinterpret_cast<const float4 *>(&from.stats_of(a, visit.head, query)) +
                           chunk % 2,
                       query < from.length);
    }

    // An A100's shared memory has no room for the shifts, and they are nearly always 0.
    FAB_DEVICE float shift_of(int head, unsigned query) const
    {
        const Source from = task.source;
        const float *shift = from.stats_of(a, head, query).shift + query % RowStats::ROWS;
        return query < unsigned(from.length) ? __ldcg(shift) : 0;
    }

    // So the lanes load this warp's a step ahead, only to see whether any is not.
    FAB_DEVICE void sample_shift(const Visit &visit)
    {
        static_assert(16 * ScorePiece::STRIPS <= FAB_WARP);
        lane_shift = shift_of(visit.head, visit.block * TILE_M + scores.row + lane_id());
    }

    FAB_DEVICE StatsView stats_of(int stage, int strip) const
    {
        return StatsView::at(stats_smem + stage * STATS_BYTES, scores.row + 16 * strip);
    }

    // Leaves P and dS in shared memory. The half that has nothing to `fetch` starts at once.
    template <class Fetch>
    FAB_DEVICE void differentiate_scores(const Visit &visit, int stage, Special special,
                                         Fetch fetch) const
    {
        const StatsView stats = stats_of(stage, 0);
        ScorePiece::Sums weights, dp_reg;
        const auto find_dp = [&] {
            clear(dp_reg);
            multiply<Major::K, Major::K>(dp_reg, do_smem[stage], scores.row, v_smem, scores.column);
        };
        // Four warps share no scheduler, and dropout has no registers to hold dP while it draws.
        const bool dp_first = STAGES == 2 && second && WARPS > 4 && FEATURES != FAB_DROPOUT;
        fetch();
        if (dp_first)
            find_dp();
        clear(weights);
        multiply<Major::K, Major::K>(weights, q_smem[stage], scores.row, k_smem, scores.column);
        FAB_UNROLL
        for (int strip = 0; strip < ScorePiece::STRIPS; strip++)
            weigh(weights[strip], visit, scores.row + 16 * strip, stats.down(16 * strip), special);
        if constexpr (STAGES == 1)
            await_copies<0>();
        if (!dp_first)
            find_dp();
        FAB_UNROLL
        for (int strip = 0; strip < ScorePiece::STRIPS; strip++) {
            to_score_gradients(dp_reg[strip], weights[strip], stats_of(unhoisted(stage), strip));
            store_scores(ds_smem, dp_reg[strip], scores.row + 16 * strip, scores.column);
            if (wants_dbias(a) && warp_id() < ScorePiece::COUNT)
                add_dbias(dp_reg[strip], visit, scores.row + 16 * strip);
        }
    }

    // Stores one strip of P, as dropout leaves it, and turns S into the weights of dS: P before
    // dropout, times the slope of the softcap, and negated where it was dropped.
    FAB_DEVICE void weigh(Scores &s_reg, const Visit &visit, int row, StatsView stats,
                          Special special) const
    {
        const int query = visit.block * TILE_M + row, key = w.row + scores.column;
        const float lse[2] = {stats.lse(0), stats.lse(1)};
        apply_softcap(a, s_reg);
        Scores p_reg = s_reg;
        const Alibi alibi[2] = {Alibi::of(a, s, query + fragment_row(0), visit.head),
                                Alibi::of(a, s, query + fragment_row(1), visit.head)};
        apply_alibi(a, alibi, p_reg, key);
        apply_bias_and_mask(a, s, p_reg, key, visit.holed, [&](int half) {
            return QueryHead{query + fragment_row(half), visit.head};
        });
        if (special.any) {
            if (special.shifted) {
                const float shift[2] = {shift_of(visit.head, query + fragment_row(0)),
                                        shift_of(visit.head, query + fragment_row(1))};
                p_reg.each([&](float &score, int half, int) { score -= shift[half]; });
            }
            RowMask::of(s.band(a), query).cut(p_reg, key);
        }
        FAB_UNROLL
        for (int i = 0; i < ScorePiece::COLUMNS / 2; i++) {
            float &p = p_reg.x[i / 4][i % 4], &t = s_reg.x[i / 4][i % 4];
            p = fast_exp2(fmaf(p, a.exp_scale, -lse[i / 2 % 2]));
            t = capped(a) ? p * softcap_slope(t) : p;
        }
        if (drops(a))
            dropout.stream(s.batch, visit.head)
                .each<ScorePiece::COLUMNS>(a, query, key, [&](int group, int i, bool kept) {
                    if (!kept) {
                        p_reg.x[group][i] = 0;
                        s_reg.x[group][i] *= -1;
                    }
                });
        store_scores(p_smem, p_reg, row, scores.column);
    }

    FAB_DEVICE void to_score_gradients(Scores &dp_reg, const Scores &weights, StatsView stats) const
    {
        const float row_delta[2] = {stats.delta(0), stats.delta(1)};
        FAB_UNROLL
        for (int i = 0; i < ScorePiece::COLUMNS / 2; i++) {
            float &dp = dp_reg.x[i / 4][i % 4], weight = weights.x[i / 4][i % 4];
            if constexpr (has(FABATTN_FEATURE_DROPOUT)) {
                dp = weight < 0 ? 0 : dp * a.keep_scale;
                weight = fabsf(weight);
            }
            dp = weight * (dp - row_delta[i / 2 % 2]);
        }
    }

    FAB_DEVICE void add_dbias(Scores &ds_reg, const Visit &visit, int row) const
    {
        const int query = visit.block * TILE_M + row + fragment_row(0);
        const int key = w.row + scores.column + fragment_column();
        float *const sums[2] = {dbias_at(a, s, visit.head, query, key),
                                dbias_at(a, s, visit.head, query + 8, key)};
        const int room[2] = {query < s.q_length ? s.k_length - key : 0,
                             query + 8 < s.q_length ? s.k_length - key : 0};
        ds_reg.each([&](float ds, int half, int column) {
            add_to_dbias(sums[half] + column, ds, column < room[half]);
        });
    }

    FAB_DEVICE void add_dq(const Visit &visit) const
    {
        const unsigned query = visit.block * TILE_M + queries.row;
        const int column = unhoisted(queries.column);
        const int strip = task.strip + visit.head * a.dq.sums_per_head + query / FAB_WARP_ROWS;
        float *const sums = opaque(sums_at(a, strip, column) + lane_id());
        const bool whole = visit.block < task.whole;

        QueryPiece::Sums dq_reg;
        clear(dq_reg);
        multiply<Major::K, Major::MN>(dq_reg, ds_smem, queries.row, k_smem, column);
        if (whole) {
            add_to_sums(sums, dq_reg, 16 * QueryPiece::STRIPS, QueryPiece::COLUMNS, HEAD_DIM);
            return;
        }
        if (!has_sums(s, TILE_N)) {
            FAB_UNROLL
            for (int i = 0; i < QueryPiece::STRIPS; i++)
                store_query_gradient(a, s, visit.head, dq_reg[i], query + 16 * i, column);
            return;
        }
        const int turn = turn_of(a, s, visit.head, visit.block, TILE_M);
        if (a.dq.turns) { // tiles of keys add in their own order, each warp taking a turn
            const int before = (w.row / TILE_N - key_tiles(a, s, visit.block).begin) * WARPS;
            while (__any_sync(ALL_LANES, turns_taken(a, turn) < before)) {
            }
        }
        add_to_sums(sums, dq_reg, s.q_length - query, a.p.head_dim - column, a.p.head_dim);
        if (a.dq.turns) {
            __syncwarp();
            if (lane_id() == 0)
                take_turn(a, turn);
        }
    }

    // With constant sizes, this has no branch.
    static FAB_DEVICE void add_to_sums(float *sums, const QueryPiece::Sums &dq_reg, int rows,
                                       int columns, int head_dim)
    {
        FAB_UNROLL
        for (int strip = 0; strip < QueryPiece::STRIPS; strip++) {
            FAB_UNROLL
            for (int i = 0; i < QueryPiece::COLUMNS / 2; i++)
                if (16 * strip < rows && i / 4 * 8 < columns)
                    add_to_global(sums + strip * FAB_WARP_ROWS * head_dim + i * FAB_WARP,
                                  dq_reg[strip].x[i / 4][i % 4]);
        }
    }
};

// Blocks may start in any order, so a deterministic run numbers them as they come.
FAB_DEVICE int claim_tile(const fab_args &a)
{
    if (!a.tile_counter)
        return blockIdx.x;
    int &mailbox = shared_object<int>(shared_base());
    if (threadIdx.x == 0)
        mailbox = atomicAdd(a.tile_counter, 1);
    __syncthreads();
    const int tile = mailbox;
    __syncthreads();
    return tile;
}

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    Work work;
    if (!Tiles<Axis::KEYS>(a).locate(work, claim_tile(a)))
        return;
    Task &task = shared_object<Task>(shared_base() + SHARED_BYTES - FAB_TASK_BYTES);
    if (threadIdx.x == 0)
        task = Task::of(a, work);
    __syncthreads();
    Backward(a, task).run();
}
