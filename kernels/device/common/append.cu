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

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const fabattn_params &p = a.p;
    const int new_rows = p.seqlen_new * p.kv_heads;
    const int rows = new_rows + (p.rotary_dim ? p.seqlen_q * p.heads : 0);
    const int index = blockIdx.x * WARPS + warp_id(), batch = index / rows, row = index % rows;
    if (batch >= p.batch)
        return;
    const int used = max(p.seqused_k[batch], 0);

    if (row >= new_rows) {
        const int query = (row - new_rows) / p.heads, head = (row - new_rows) % p.heads;
        const bool banded = p.window_left != FAB_UNBOUNDED || p.window_right != FAB_UNBOUNDED;
        copy_turned(p, row_of(a.rotated_q, batch, query, head), row_of(p.q, batch, query, head),
                    p.head_dim, p.rotary_dim, used + (banded ? query : 0));
        return;
    }
    const int step = row / p.kv_heads, head = row % p.kv_heads, position = used + step;
    if (position >= p.seqlen_k)
        return;
    const Sequence s = Sequence::whole(a, batch);
    const int key = position - s.k_start;
    copy_turned(p, s.cache_row(a, p.k, key, head), row_of(p.k_new, batch, step, head), p.head_dim,
                p.rotary_dim, position);
    copy_turned(p, s.cache_row(a, p.v, key, head), row_of(p.v_new, batch, step, head), p.head_dim_v,
                0, 0);
}
