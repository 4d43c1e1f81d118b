// The forward pass on mma.sync, for SM 7.5 and up.
//
// A block owns TILE_M rows of queries, a warp some strips of 16 of them, and they walk the keys a
// block of TILE_N at a time, last first: S = Q K', online softmax, O += P V. K and V stream through
// shared memory with cp.async, each refilled while the other is in use.
//
// With more warps than strips, several share a strip, and each writes some of its output's columns.
// For decoding, each takes some keys of every block, and they join their sums at the end. Past head
// dim 256 a whole row would outgrow a warp's registers, so there they all work out the same scores.
//
// A kernel with split-KV takes only its part of the keys (see ../common/outputs.cuh).
#include "../common/dropout.cuh"
#include "../common/outputs.cuh"
#include "../common/scores.cuh"
#include "copy.cuh"
#include "mma.cuh"

using namespace fab;

namespace
{

constexpr int WARPS_ACROSS = (16 * WARPS + TILE_M - 1) / TILE_M, WARPS_DOWN = WARPS / WARPS_ACROSS;
constexpr int STRIPS = TILE_M / (16 * WARPS_DOWN), COLUMNS = HEAD_DIM / WARPS_ACROSS;
constexpr bool SHARES_KEYS = WARPS_ACROSS > 1 && HEAD_DIM <= 256;
constexpr int KEYS = SHARES_KEYS ? TILE_N / WARPS_ACROSS : TILE_N; // of a block, for one warp
constexpr bool HOLD_Q = (OPTIONS & FAB_HOLD) != 0;
constexpr Evict EVICT = WARMS && (OPTIONS & FAB_DECODES) ? Evict::FIRST : Evict::NORMALLY; // K, V

using QueryTile = SharedTile<TILE_M, HEAD_DIM>;
using KeyTile = SharedTile<TILE_N, HEAD_DIM>;
static_assert(STRIPS * 16 * WARPS_DOWN == TILE_M && HEAD_DIM_V == HEAD_DIM);
static_assert(QueryTile::BYTES + 2 * STAGES * KeyTile::BYTES <= SHARED_BYTES);

using Scores = Fragment<KEYS>;
using Sums = Fragment<SHARES_KEYS ? HEAD_DIM : COLUMNS>;

// What a warp has made of its keys.
struct Share {
    float4 sums[HEAD_DIM / 8][FAB_WARP];
    OnlineSoftmax softmax[FAB_WARP];
};
static_assert(!SHARES_KEYS || (STRIPS == 1 && WARPS * sizeof(Share) <= SHARED_BYTES));

class Forward
{
  public:
    FAB_DEVICE Forward(const fab_args &args, const Work &work)
        : a(args), w(work), s(work.sequence), rows{a, w, w.row}, kv_head(rows.kv_head()),
          warp_row(unsigned(warp_id()) / WARPS_ACROSS * 16 * STRIPS),
          warp_column(unsigned(warp_id()) % WARPS_ACROSS * COLUMNS),
          warp_key(SHARES_KEYS ? warp_column / COLUMNS * KEYS : 0)
    {
        const Band band = s.band(a);
        const Span mine = rows.queries(warp_row, 16 * STRIPS);
        blocks = key_blocks(a, w, list, w.row, rows.query_count(a));
        seen = band.span(mine.begin, mine.size()).blocks(TILE_N);
        unmasked = band.whole_blocks(mine.begin, mine.size(), TILE_N);
        FAB_UNROLL
        for (int i = 0; i < 2 * STRIPS; i++) {
            const int row = warp_row + 16 * (i / 2) + fragment_row(i % 2);
            alibi[i / 2][i % 2] = Alibi::of(a, s, rows.query(row), rows.head_in_bounds(row));
        }
        clear(o_reg);
    }

    FAB_DEVICE void run()
    {
        start_copies();
        if constexpr (HOLD_Q) {
            await_copies<2 * STAGES - 2>();
            FAB_UNROLL
            for (int strip = 0; strip < STRIPS; strip++)
                load_rows(q_reg[strip], q_smem, warp_row + 16 * strip);
        }
        for (int step = 0; step < blocks.size(); step++) {
            const bool busy = seen.contains(block_at(step));
            Scores s_reg[STRIPS];

            await_copies<2 * STAGES - 2>();
            fetch_values(step + STAGES - 1);
            if (busy)
                score(s_reg, step);

            await_copies<2 * STAGES - 2>();
            fetch_keys(step + STAGES);
            if (busy)
                accumulate(s_reg, step);
        }
        await_copies<0>(); // Q is still on its way to a tile with no keys
        if constexpr (SHARES_KEYS) {
            join_and_store(o_reg[0]);
        } else {
            FAB_UNROLL
            for (int strip = 0; strip < STRIPS; strip++)
                store(warp_row + 16 * strip, softmax[strip], o_reg[strip]);
        }
    }

  private:
    const fab_args &a;
    const Work &w;
    const Sequence &s;
    const PackedRows<TILE_M> rows;
    const int kv_head, warp_row, warp_column, warp_key;
    const QueryTile q_smem = {shared_base()};
    const KeyTile k_smem = {q_smem[1].base}, v_smem = k_smem[STAGES];
    const BlockList list = BlockList::of(a, s.batch, w.head, w.row);
    Span blocks;         // of keys, as places in that list
    Span seen, unmasked; // those that this warp sees at all, and whole
    Alibi alibi[STRIPS][2];
    const Dropout dropout = Dropout::of(a).stream(s.batch, w.head); // with it, no heads are packed
    OnlineSoftmax softmax[STRIPS];
    PackedFragment<HEAD_DIM> q_reg[STRIPS];
    Sums o_reg[STRIPS];

    FAB_DEVICE ListedBlock listed(int step) const { return list.at(a, blocks.end - 1 - step); }
    FAB_DEVICE int block_at(int step) const { return listed(step).block; }
    FAB_DEVICE int first_key(int step) const { return block_at(step) * TILE_N; }

    FAB_DEVICE KeyTile own_rows(KeyTile stages, int step) const
    {
        return {stages[unsigned(step) % STAGES].base + warp_key * KeyTile::PITCH};
    }

    // Starts one group of copies: the block of K or V that `step` will use, if there is one.
    FAB_DEVICE void fetch(KeyTile stages, const fabattn_tensor &t, int columns, int step) const
    {
        if (step < blocks.size()) {
            const KeyTile tile = stages[unsigned(step) % STAGES];
            const int key = first_key(step), count = s.k_length - key;
            if (has(FABATTN_FEATURE_PAGED) && a.p.block_table)
                gather_tile<THREADS, EVICT>(tile, count, columns, [&](int row) {
                    return s.cache_row(a, t, key + min(row, count - 1), kv_head);
                });
            else
                copy_tile<THREADS, EVICT>(tile, key, s.k_length, columns, s.key_row(t, 0, kv_head),
                                          t.row_stride);
        }
        commit_copies();
    }

    FAB_DEVICE void fetch_keys(int step) const { fetch(k_smem, a.p.k, a.p.head_dim, step); }
    FAB_DEVICE void fetch_values(int step) const { fetch(v_smem, a.p.v, a.p.head_dim_v, step); }

    // Q, and all but one of the buffers of K and V.
    FAB_DEVICE void start_copies() const
    {
        const int count = min(s.q_length - w.row, TILE_M) * (SPLITS ? a.pack : 1);
        gather_tile(q_smem, count, a.p.head_dim, [&](int row) {
            return s.query_row(a.p.q, rows.query(row), rows.head_in_bounds(row));
        });
        fetch_keys(0);
#pragma unroll 1
        for (int step = 1; step < STAGES; step++) {
            fetch_values(step - 1);
            fetch_keys(step);
        }
    }

    FAB_DEVICE void score(Scores (&s_reg)[STRIPS], int step)
    {
        const KeyTile keys = own_rows(k_smem, step);
        const int key = first_key(step) + warp_key;
        clear(s_reg);
        if constexpr (HOLD_Q)
            multiply<Major::K>(s_reg, q_reg, keys);
        else
            multiply<Major::K, Major::K>(s_reg, q_smem, warp_row, keys, 0);
        FAB_UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            apply_softcap(a, s_reg[strip]);
            apply_alibi(a, alibi[strip], s_reg[strip], key);
            apply_bias_and_mask(a, s, s_reg[strip], key, listed(step).holed, [&](int half) {
                const int row = unhoisted(warp_row) + 16 * strip + fragment_row(half);
                return QueryHead{rows.query(row), rows.head_in_bounds(row)};
            });
            if (!unmasked.contains(block_at(step)))
                rows.mask(unhoisted(warp_row) + 16 * strip).cut(s_reg[strip], key);
            float factor[2];
            if (softmax[strip].admit(s_reg[strip], a.exp_scale, factor))
                o_reg[strip].scale_rows(factor);
        }
    }

    FAB_DEVICE void accumulate(Scores (&s_reg)[STRIPS], int step)
    {
        PackedFragment<KEYS> p_reg[STRIPS];
        FAB_UNROLL
        for (int strip = 0; strip < STRIPS; strip++) {
            softmax[strip].exponentiate(s_reg[strip], a.exp_scale);
            p_reg[strip].round_from(s_reg[strip]);
            if (FEATURES == FAB_DROPOUT || drops(a)) // with no branch, draws mix with the products
                dropout.apply(a, p_reg[strip], w.row + warp_row + 16 * strip,
                              first_key(step) + warp_key);
        }
        multiply<Major::MN>(o_reg, p_reg, own_rows(v_smem, step), SHARES_KEYS ? 0 : warp_column);
    }

    template <int WIDTH>
    FAB_DEVICE void store(int row, const OnlineSoftmax &whole, Fragment<WIDTH> &sums) const
    {
        float scale[2];
        rows.close(row, whole, scale);
        rows.store(row, sums, scale, warp_column);
    }

    // Once the block is done with its shared memory.
    template <class Strip>
    FAB_DEVICE void join_and_store(const Strip &mine) const
    {
        auto &shares = shared_object<Share[WARPS_DOWN][WARPS_ACROSS]>(shared_base())[warp_row / 16];
        Share &own = shares[warp_column / COLUMNS];
        own.softmax[lane_id()] = softmax[0];
        FAB_UNROLL
        for (int group = 0; group < HEAD_DIM / 8; group++)
            own.sums[group][lane_id()] = mine.vector(group);
        __syncthreads();

        OnlineSoftmax whole;
        Fragment<COLUMNS> sums = {};
        for (const Share &share : shares) {
            const float2 factors[2] = {whole.merge(share.softmax[lane_id()], 0, a.exp_scale),
                                       whole.merge(share.softmax[lane_id()], 1, a.exp_scale)};
            Fragment<COLUMNS> its;
            FAB_UNROLL
            for (int group = 0; group < COLUMNS / 8; group++)
                its.set_vector(group, share.sums[warp_column / 8 + group][lane_id()]);
            sums.each([&](float &sum, int half, int column) {
                sum = factors[half].x * sum +
                      factors[half].y * its.x[column / 8][2 * half + column % 2];
            });
        }
        store(warp_row, whole, sums);
    }
};

} // namespace

// Without a list, a block finds its place while the kernel before still runs.
FAB_KERNEL(const __grid_constant__ fab_args a)
{
    const bool listed = a.query_tiles.list;
    const Tiles<Axis::QUERIES> tiles(a, listed && await_schedule(a));
    if (blockIdx.x >= tiles.count())
        return;
    Work work;
    int batch = tiles.place(work, blockIdx.x);
    if (!listed) {
        asm volatile("" : "+r"(batch), "+r"(work.head), "+r"(work.part), "+r"(work.partial));
        await_previous_kernel();
    }
    if (tiles.enter(work, batch))
        Forward(a, work).run();
}
