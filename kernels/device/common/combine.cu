// Merges the parts of a split-KV pass, weighting each by its share of the softmax's sum.
//
// A warp takes FAB_COMBINE_COLUMNS columns of one row, four to a lane, and its four teams of lanes
// share out the parts: this is latency, and wants many loads in flight.
#include "partial.cuh"
#include "sinks.cuh"

using namespace fab;

namespace
{

constexpr int TEAM_LANES = FAB_COMBINE_COLUMNS / 4, TEAMS = FAB_WARP / TEAM_LANES;

// A weighted mean in the making.
struct Mean {
    SoftmaxRow softmax;
    float4 sum = {};

    // `weight` times x is the other's sum.
    FAB_DEVICE void merge(SoftmaxRow other, float4 x, float weight, float scale)
    {
        const float2 factors = softmax.merge(other, scale);
        const auto add = [&](float own, float its) { return own * factors.x + its * factors.y; };
        sum = {add(sum.x, weight * x.x), add(sum.y, weight * x.y), add(sum.z, weight * x.z),
               add(sum.w, weight * x.w)};
    }

    FAB_DEVICE void merge_teams(float scale)
    {
        FAB_UNROLL
        for (int bit = TEAM_LANES; bit < FAB_WARP; bit *= 2) {
            const auto other = [&](float x) { return __shfl_xor_sync(ALL_LANES, x, bit); };
            merge({other(softmax.reference), other(softmax.sum)},
                  {other(sum.x), other(sum.y), other(sum.z), other(sum.w)}, 1, scale);
        }
    }
};

// Without a list, every query has every part.
FAB_DEVICE fab_slot cut_query(const fab_args &a, const fab_slot_list *merges, int parts, int index)
{
    if (merges)
        return merges->slots[index];
    return {index / a.p.seqlen_q, index % a.p.seqlen_q, 0, int16_t(parts), index * parts};
}

FAB_DEVICE void combine(const fab_args &a, const fab_slot &query, int head, int column)
{
    const Sequence s = Sequence::of(a, query.batch);
    if (query.row >= s.q_length)
        return;
    element *const out = opaque(s.query_row(a.p.out, query.row, head) + column);
    float *const lse = opaque(a.p.lse + s.lse_index(a.p, query.row, head));
    await_previous_kernel();
    Mean mean;
#pragma unroll 4
    for (int part = lane_id() / TEAM_LANES; part < query.parts; part += TEAMS) {
        const PartialOutput partial = PartialOutput::at(a, query.partial + part, head);
        const float *x = partial.out + min(column, a.p.head_dim_v - 4);
        mean.merge(*partial.softmax, *reinterpret_cast<const float4 *>(x), partial.softmax->sum,
                   a.exp_scale);
    }
    mean.merge_teams(a.exp_scale);
    if (lane_id() >= TEAM_LANES || column >= a.p.head_dim_v)
        return;
    const WithSink end = WithSink::of(a, mean.softmax, head);
    const float inverse = mean.softmax.inverse() * end.share;
    *reinterpret_cast<uint2 *>(out) = {pack(mean.sum.x * inverse, mean.sum.y * inverse),
                                       pack(mean.sum.z * inverse, mean.sum.w * inverse)};
    if (a.p.lse && column == 0)
        *lse = end.lse;
}

} // namespace

// It starts once the attention kernel has, when the lengths and the list are final. So it finds its
// first query beside that kernel, and waits only for the parts.
FAB_KERNEL(const __grid_constant__ fab_args a)
{
    const unsigned across = ceil_div(a.p.head_dim_v, FAB_COMBINE_COLUMNS), heads = a.p.heads;
    const bool even = lengths_are_even(a);
    const fab_slot_list *const merges = even ? nullptr : a.split.merges;
    const int parts = even ? a.even_tiles.parts : a.query_tiles.parts;
    const unsigned queries = merges ? merges->count : parts > 1 ? a.p.batch * a.p.seqlen_q : 0;
    for (unsigned i = blockIdx.x * WARPS + warp_id(); i < queries * heads * across;
         i += gridDim.x * WARPS)
        combine(a, cut_query(a, merges, parts, i / across / heads), i / across % heads,
                i % across * FAB_COMBINE_COLUMNS + lane_id() % TEAM_LANES * 4);
    if (blockIdx.x == 0) // so that this kernel ends after that one
        await_previous_kernel();
}
