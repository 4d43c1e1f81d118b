// The arithmetic between the products of the SM 9.0 backward kernels, on a warp's 16 keys against a
// tile of queries: from S' to P', and from dP' to dS'.
#pragma once

#include "../common/dropout.cuh"
#include "../common/gradients.cuh"
#include "../common/scores.cuh"

namespace fab
{

using Scores = Fragment<TILE_M>;
using PackedScores = PackedFragment<TILE_M>;

// Making dS from the rounded P saves registers, and in bf16 time too. In fp16 the keys beside an
// attention sink would have a subnormal P, so it is then scaled up by 2^P_HEADROOM.
constexpr bool LATE_DP = (OPTIONS & FAB_LATE_DP) != 0;
constexpr bool ROUNDED_P = LATE_DP || (IS_BF16 && (OPTIONS & FAB_ROUNDED_P));
constexpr int P_HEADROOM = ROUNDED_P && !IS_BF16 ? 14 : 0;
constexpr float P_UNSCALE = 1.0f / (1 << P_HEADROOM);

// Of a tile of queries. Each function gives this thread's pair in a group of eight.
struct alignas(16) TileStats {
    RowStats rows[TILE_M / RowStats::ROWS];

    FAB_DEVICE float2 lse(int group) const { return pair(mine(group).lse); }
    FAB_DEVICE float2 delta(int group) const { return pair(mine(group).delta); }
    FAB_DEVICE float2 shift(int group) const { return pair(mine(group).shift); }

    // Two of the shifts, or four, so that a warp has them all.
    FAB_DEVICE float4 some_shifts() const
    {
        if constexpr (TILE_M > 2 * FAB_WARP)
            return *reinterpret_cast<const float4 *>(rows[lane_id() % (TILE_M / 4)].shift);
        const float2 two = pair(rows[lane_id() / 2 % (TILE_M / 4)].shift);
        return {two.x, two.y, 0, 0};
    }

  private:
    static_assert(RowStats::ROWS == 4 && TILE_M / 4 <= FAB_WARP);

    FAB_DEVICE const RowStats &mine(int group) const { return rows[2 * group + lane_id() / 2 % 2]; }

    static FAB_DEVICE float2 pair(const float (&four)[4])
    {
        return reinterpret_cast<const float2 *>(four)[lane_id() % 2];
    }
};

// A warp's keys in one tile.
class KeyRows
{
  public:
    FAB_DEVICE KeyRows(const fab_args &a, const Work &work, int row)
        : w(work), key(w.row + row), unmasked(unmasked_blocks(a, w.sequence, key, FAB_WARP_ROWS))
    {
    }

    const Work &w;
    const int key;
    const Span unmasked; // blocks of queries
};

// Adds a warp's dS' to the bias's gradient.
FAB_DEVICE void add_dbias(const fab_args &a, const KeyRows &keys, const Visit &visit,
                          PackedScores &ds_reg)
{
    if (!wants_dbias(a))
        return;
    const Sequence &s = keys.w.sequence;
    const int query = visit.block * TILE_M + fragment_column(), key = keys.key + fragment_row(0);
    const int room[2] = {key < s.k_length ? s.q_length - query : 0,
                         key + 8 < s.k_length ? s.q_length - query : 0};
    float *sums = dbias_at(a, s, visit.head, query, key);
    FAB_UNROLL
    for (int i = 0; i < TILE_M / 4; i++) {
        const int group = i / 2, neighbour = i % 2;
        FAB_UNROLL
        for (int half = 0; half < 2; half++) {
            const float2 ds = unpack(ds_reg.pair(group, half));
            add_to_dbias(sums + 8 * half, neighbour ? ds.y : ds.x,
                         8 * group + neighbour < room[half]);
        }
        sums = opaque(sums + (neighbour ? 7 : 1) * a.p.dbias.row_stride);
    }
}

// One step's arithmetic. Made before its products start, since a load from shared memory would wait
// for hundreds of cycles behind theirs.
class ScoreGradients
{
  public:
    FAB_DEVICE ScoreGradients(const fab_args &args, const TileStats &of_queries)
        : a(args), stats(of_queries), shifts(stats.some_shifts())
    {
        FAB_UNROLL
        for (int group = 0; group < HELD_GROUPS; group++)
            held_lse[group] = stats.lse(group);
    }

    FAB_DEVICE void draw(const Dropout &dropout, const KeyRows &keys, const Visit &visit)
    {
        if constexpr (DROPS) {
            const Dropout stream = dropout.stream(keys.w.sequence.batch, visit.head);
            FAB_UNROLL
            for (int i = 0; i < TILE_M / 16; i++)
                kept[i] = stream.draw(a, visit.block * TILE_M + 16 * i, keys.key).transposed();
        }
    }

    // Turns S' into the weights that make dS' of dP' - delta: P' itself, times the slope of the
    // softcap. They stay in fp32, since fp16 has few bits left for the keys beside an attention
    // sink. p_reg gets P' as dropout leaves it.
    FAB_DEVICE void weigh(Scores &s_reg, const KeyRows &keys, int block, PackedScores &p_reg) const
    {
        const bool masked = !keys.unmasked.contains(block);
        const auto mask = [&] {
            RowMask::of(keys.w.sequence.band(a).transposed(), keys.key).cut(s_reg, block * TILE_M);
        };
        if (capped(a)) {
            apply_softcap(a, s_reg);
            if (masked)
                mask();
            each_pair(s_reg, [&](float &x, float &y, int group, int half) {
                const float2 shift = stats.shift(group),
                             p = exponentiate(x - shift.x, y - shift.y, group);
                p_reg.pair(group, half) = round(p.x, p.y, group, half);
                x = p.x * softcap_slope(x), y = p.y * softcap_slope(y);
            });
            return;
        }
        if (__any_sync(ALL_LANES, __float_as_int(shifts.x) | __float_as_int(shifts.y) |
                                      __float_as_int(shifts.z) | __float_as_int(shifts.w)))
            each_pair(s_reg, [&](float &x, float &y, int group, int) {
                x -= stats.shift(group).x, y -= stats.shift(group).y;
            });
        if (masked)
            mask();
        each_pair(s_reg, [&](float &x, float &y, int group, int half) {
            const float2 p = exponentiate(x, y, group);
            x = p.x, y = p.y;
            p_reg.pair(group, half) = round(x, y, group, half);
        });
    }

    // Ahead of `differentiate`, for the same reason.
    FAB_DEVICE void load_deltas()
    {
        FAB_UNROLL
        for (int group = 0; group < HELD_DELTAS; group++)
            held_delta[group] = stats.delta(group);
    }

    FAB_DEVICE void differentiate(const Scores &dp_reg, Scores &weights, PackedScores &ds_reg) const
    {
        each_pair(weights, [&](float x, float y, int group, int half) {
            const float2 delta = delta_of(group);
            const auto less = [&](int neighbour, float row_delta) {
                const float dp = dp_reg.x[group][2 * half + neighbour];
                if constexpr (DROPS)
                    return fmaf(kept[group / 2].select(dp, group % 2, half, neighbour),
                                a.keep_scale, -row_delta);
                return dp - row_delta;
            };
            ds_reg.pair(group, half) = pack(x * less(0, delta.x), y * less(1, delta.y));
        });
    }

    FAB_DEVICE void differentiate(Scores &dp_reg, PackedScores &p_reg, PackedScores &ds_reg) const
    {
        each_pair(dp_reg, [&](float x, float y, int group, int half) {
            const float2 delta = delta_of(group), p = unpack(p_reg.pair(group, half));
            element2 &ds = ds_reg.pair(group, half);
            if constexpr (IS_BF16) // in fp16, dP - delta may overflow where dS does not
                asm("mul.rn.bf16x2 %0, %1, %2;"
                    : "=r"(ds)
                    : "r"(pack(x - delta.x, y - delta.y)), "r"(p_reg.pair(group, half)));
            else
                ds = pack(p.x * fmaf(x, P_UNSCALE, -delta.x * P_UNSCALE),
                          p.y * fmaf(y, P_UNSCALE, -delta.y * P_UNSCALE));
        });
    }

  private:
    static constexpr bool DROPS = (FEATURES & FABATTN_FEATURE_DROPOUT) != 0;
    static constexpr int HELD_GROUPS = TILE_M > 64 || HEAD_DIM > 128 || has(FABATTN_FEATURE_BIAS)
                                           ? 4
                                           : 8;
    static constexpr int HELD_DELTAS = 4;

    const fab_args &a;
    const TileStats &stats;
    const float4 shifts;
    float2 held_lse[HELD_GROUPS], held_delta[HELD_DELTAS];
    Kept kept[TILE_M / 16];

    template <class F>
    static FAB_DEVICE void each_pair(Scores &f, F use)
    {
        FAB_UNROLL
        for (int i = 0; i < TILE_M / 4; i++)
            use(f.x[i / 2][i % 2 * 2], f.x[i / 2][i % 2 * 2 + 1], i / 2, i % 2);
    }

    FAB_DEVICE float2 delta_of(int group) const
    {
        return group < HELD_DELTAS ? held_delta[group] : stats.delta(group);
    }

    FAB_DEVICE float2 exponentiate(float x, float y, int group) const
    {
        float2 lse = group < HELD_GROUPS ? held_lse[group] : stats.lse(group);
        lse.x -= P_HEADROOM, lse.y -= P_HEADROOM;
        return {fast_exp2(fmaf(x, a.exp_scale, -lse.x)), fast_exp2(fmaf(y, a.exp_scale, -lse.y))};
    }

    FAB_DEVICE element2 round(float x, float y, int group, int half) const
    {
        return pack(x, y) & (DROPS ? kept[group / 2].pair_mask(group % 2, half) : ~0u);
    }
};

} // namespace fab
