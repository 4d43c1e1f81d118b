// Before a forward pass over a cache: writes the new keys and values into it, and applies the
// rotary embedding to those keys and to a copy of the queries. One warp takes one row.
#include "sequence.cuh"

using namespace fab;

// Copies a row, turning its first `rotary_dim` columns by the angles of `position`.
static FAB_DEVICE void copy_turned(const fabattn_params &p, element *to, const element *from,
                                   int columns, int rotary_dim, int position)
{
    const int pairs = rotary_dim / 2;
    const int64_t angles = int64_t(min(position, p.rotary_positions - 1)) * pairs;
    for (int i = lane_id(); i < pairs; i += FAB_WARP) {
        const int first = p.rotary_interleaved ? 2 * i : i;
        const int second = first + (p.rotary_interleaved ? 1 : pairs);
        const float cosine = widen(static_cast<const element *>(p.rotary_cos)[angles + i]);
        const float sine = widen(static_cast<const element *>(p.rotary_sin)[angles + i]);
        const float x = widen(from[first]), y = widen(from[second]);
        to[first] = narrow(x * cosine - y * sine);
        to[second] = narrow(x * sine + y * cosine);
    }
    for (int column = rotary_dim + 2 * lane_id(); column < columns; column += 2 * FAB_WARP)
        *reinterpret_cast<element2 *>(to + column) =
            *reinterpret_cast<const element2 *>(from + column);
}

// Row `row` of a tensor with `length` rows to a sequence, or else of a varlen one.
struct Owner {
    int batch, step; // the sequence, and the row within it; a spare row has a step below 0
    int row;         // as row_of takes it

    static FAB_DEVICE Owner of(const fabattn_params &p, const int *cu_seqlens, int length, int row)
    {
        if (!cu_seqlens)
            return {row / length, row % length, row % length};
        // The lanes try 32 sequences at a time. Padding may be in any order, so they stop at it.
        for (int batch = lane_id(); batch - lane_id() < p.batch; batch += FAB_WARP) {
            const int begin = cu_seqlens[min(batch, p.batch)];
            const int end = cu_seqlens[min(batch + 1, p.batch)];
            const unsigned found = __ballot_sync(ALL_LANES, row < end || end < begin);
            if (found) {
                const int lane = __ffs(found) - 1, step = row < end ? row - max(begin, 0) : -1;
                return {batch - lane_id() + lane, __shfl_sync(ALL_LANES, step, lane), row};
            }
        }
        return {0, -1, row};
    }

    FAB_DEVICE int first_position(const fabattn_params &p) const
    {
        return clamp((p.rotary_start ? p.rotary_start : p.seqused_k)[batch], 0, FAB_MAX_LENGTH);
    }
};

static FAB_DEVICE void turn_query(const fab_args &a, int row, int head)
{
    const fabattn_params &p = a.p;
    const Owner o = Owner::of(p, p.cu_seqlens_q, p.seqlen_q, row);
    const bool banded = p.window_left != FAB_UNBOUNDED || p.window_right != FAB_UNBOUNDED;
    if (o.step >= 0)
        copy_turned(p, row_of(a.rotated_q, o.batch, o.row, head), row_of(p.q, o.batch, o.row, head),
                    p.head_dim, p.rotary_dim, o.first_position(p) + (banded ? o.step : 0));
}

static FAB_DEVICE void append_key(const fab_args &a, int row, int head)
{
    const fabattn_params &p = a.p;
    const Owner o = Owner::of(p, p.cu_seqlens_new, p.seqlen_new, row);
    if (o.step < 0)
        return;
    const int place = first_new_place(p, o.batch) + o.step;
    if (place < 0 || place >= p.seqlen_k)
        return;
    const Sequence s = Sequence::whole(a, o.batch);
    const int key = place - s.k_start;
    copy_turned(p, s.cache_row(a, p.k, key, head), row_of(p.k_new, o.batch, o.row, head),
                a.key_elements, p.rotary_dim, o.first_position(p) + o.step);
    copy_turned(p, s.cache_row(a, p.v, key, head), row_of(p.v_new, o.batch, o.row, head),
                a.value_elements, 0, 0);
}

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const fabattn_params &p = a.p;
    const int index = blockIdx.x * WARPS + warp_id(), past_keys = index - a.appended;
    if (past_keys < 0)
        append_key(a, index / p.kv_heads, index % p.kv_heads);
    else if (past_keys < a.turned)
        turn_query(a, past_keys / p.heads, past_keys % p.heads);
}
