// Before the backward pass: gathers each query's statistics, and clears its sums. A warp takes 16
// queries, and a quad two of them.
#include "dropout.cuh"
#include "query_rows.cuh"
#include "sinks.cuh"
#include "strip.cuh"

using namespace fab;

namespace
{

constexpr int FEW_KEYS = 16;
// From here, the rounding of a base-2 log-sum-exp would show beside that of a probability.
constexpr float LARGE_LSE = IS_BF16 ? 0x1p15f : 0x1p12f;

struct Stats {
    float lse = 0, delta = 0, shift = 0; // as in RowStats; zeros past the last query
};

class Prepare
{
  public:
    FAB_DEVICE Prepare(const fab_args &args, const Work &w, int first_query)
        : a(args), s(w.sequence), head(w.head), query(first_query)
    {
    }

    FAB_DEVICE void run()
    {
        gather();
        Strip(a, s, head, query).find_few(FEW_KEYS, has_few_keys);
        if (__any_sync(ALL_LANES, doubtful(0) || doubtful(1)))
            recompute();
        store(0);
        store(1);
        if (!has_sums(s, a.tile_n))
            return;
        if (a.dq.turns && query % a.tile_m == 0 && lane_id() == 0)
            a.dq.turns[turn_of(a, s, head, query / a.tile_m, a.tile_m)] = {};
        if (a.dq.finished_apart)
            clear_sums();
    }

  private:
    const fab_args &a;
    const Sequence &s;
    const int head, query;
    float lse[2] = {0, 0}; // the caller's
    bool has_few_keys[2];
    Stats stats[2];

    FAB_DEVICE int row(int half) const { return query + fragment_row(half); }
    FAB_DEVICE bool real(int half) const { return row(half) < s.q_length; }

    // The usual way: delta is dout . out.
    FAB_DEVICE void gather()
    {
        const element *out[2], *dout[2];
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const int at = min(row(half), s.q_length - 1);
            lse[half] = a.p.lse[s.lse_index(a.p, at, head)];
            out[half] = s.query_row(a.p.out, at, head);
            dout[half] = s.query_row(a.p.dout, at, head);
        }
        float delta[2] = {0, 0};
#pragma unroll 2
        for (int column = 4 * fragment_column(); column < a.p.head_dim_v; column += 32) {
            delta[0] += dot8(out[0] + column, dout[0] + column);
            delta[1] += dot8(out[1] + column, dout[1] + column);
        }
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const float sum = quad_sum(delta[half]);
            if (real(half))
                stats[half] = {lse[half] == -INF ? INF : lse[half] * LOG2_E, sum};
        }
    }

    FAB_DEVICE bool large(int half) const
    {
        return fabsf(stats[half].lse) >= LARGE_LSE;
    }

    // dout . out carries the rounding of `out`. Where one key has nearly all of a row's weight,
    // dS = P (dP - delta) nearly cancels, and that error is all that is left. With few keys this is
    // common, and the cure is cheap. With large scores the log-sum-exp is of no use either.
    FAB_DEVICE bool doubtful(int half) const
    {
        return real(half) && fabsf(lse[half]) != INF && (has_few_keys[half] || large(half));
    }

    // Takes the softmax again, and delta as the mean of dP under it.
    FAB_DEVICE void recompute()
    {
        const Strip strip(a, s, head, query);
        const Dropout dropout = Dropout::of(a).stream(s.batch, head);
        OnlineSoftmax softmax;
        float sum[2] = {0, 0};
        strip.each_block([&](Strip::Block &weights, int key) {
            float factor[2];
            if (softmax.admit(weights, a.exp_scale, factor))
                sum[0] *= factor[0], sum[1] *= factor[1];
            softmax.exponentiate(weights, a.exp_scale);
            const Strip::Block dp = strip.product(a.p.dout, a.p.v, a.p.head_dim_v, key);
            dropout.each<Strip::KEYS>(a, query, key, [&](int group, int i, bool kept) {
                if (kept && weights.x[group][i] != 0)
                    sum[i / 2] += weights.x[group][i] * dp.x[group][i];
            });
        });
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const SoftmaxRow total = softmax.total(half);
            const WithSink end = WithSink::of(a, total, head);
            const float mean = quad_sum(sum[half]) / total.sum * end.share;
            // Ring attention passes the `out` and `lse` of more keys than it gives; those stand.
            const float gap = fabsf(end.lse - lse[half]);
            if (!doubtful(half) || total.sum == 0 ||
                !(gap <= fmaxf(0x1p-12f, 0x1p-22f * fabsf(lse[half]))))
                continue;
            stats[half].delta = mean * a.keep_scale;
            if (large(half)) {
                stats[half].lse = __log2f(total.sum) - __log2f(end.share);
                stats[half].shift = total.reference;
            }
        }
    }

    FAB_DEVICE void store(int half) const
    {
        const int within = row(half) % RowStats::ROWS, first = row(half) - within;
        if (first >= s.q_length || fragment_column() != 0)
            return;
        const int64_t at = s.lse_index(a.p, row(half), head);
        const float delta = stats[half].delta - (a.p.dlse && real(half) ? a.p.dlse[at] : 0);
        RowStats &to = *stats_at(a, s, head, first);
        to.lse[within] = stats[half].lse;
        to.delta[within] = delta;
        to.shift[within] = stats[half].shift;
        if (a.p.softmax_d && real(half))
            a.p.softmax_d[at] = delta;
    }

    FAB_DEVICE void clear_sums() const
    {
        const int strip = strip_of(a, s, head, query, a.tile_n);
        for (int column = 0; column < a.p.head_dim; column += 8)
            reinterpret_cast<float4 *>(sums_at(a, strip, column))[lane_id()] = {};
    }
};

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    if (a.tile_counter && blockIdx.x == 0 && threadIdx.x == 0)
        *a.tile_counter = 0;
    Work w;
    if (!Tiles<Axis::QUERIES>(a).locate(w, blockIdx.x))
        return;
    const int query = w.row + FAB_WARP_ROWS * warp_id();
    if (query < w.sequence.q_length)
        Prepare(a, w, query).run();
}
