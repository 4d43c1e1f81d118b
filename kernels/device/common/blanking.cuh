// The results of rows that no tile owns: queries that see no key, keys that no query sees, and, on
// request, varlen rows that are in no sequence.
//
// Every block looks at every sequence, and takes its share of whatever it finds. Most find nothing.
#pragma once

#include "block_scan.cuh"
#include "work.cuh"

namespace fab
{

class Blanking
{
  public:
    FAB_DEVICE Blanking(const fab_args &args, int sequence_count, int which_block, int block_count)
        : a(args), sequences(sequence_count), block(which_block), blocks(block_count)
    {
    }

    FAB_DEVICE void run() const
    {
        int q_end = 0, k_end = 0;
        for (int first = warp_id() * FAB_WARP; first < sequences; first += THREADS) {
            const int batch = min(first + lane_id(), sequences - 1);
            const Sequence whole = Sequence::whole(a, batch), s = Sequence::of(a, batch);
            q_end = max(q_end, whole.q_start + whole.q_length);
            k_end = max(k_end, whole.k_start + whole.k_length);
            const bool trimmed =
                s.q_start > whole.q_start || (a.backward && s.k_start > whole.k_start);
            unsigned found = __ballot_sync(ALL_LANES, trimmed && batch == first + lane_id());
            for (; found; found &= found - 1)
                blank_trimmed(first + __ffs(found) - 1);
        }
        if (!a.p.zero_spare_rows)
            return;
        if (a.p.cu_seqlens_q)
            blank_spare(Axis::QUERIES, {Sequence::whole(a, 0).q_start, block_max(q_end)});
        if (a.p.cu_seqlens_k && a.backward)
            blank_spare(Axis::KEYS, {Sequence::whole(a, 0).k_start, block_max(k_end)});
    }

  private:
    const fab_args &a;
    const int sequences, block, blocks;

    // By the one warp of each block that found it.
    FAB_DEVICE void blank_trimmed(int batch) const
    {
        const Sequence whole = Sequence::whole(a, batch), s = Sequence::of(a, batch);
        const int worker = (block + batch) % blocks;
        blank(Axis::QUERIES, batch, {whole.q_start, s.q_start}, worker, blocks);
        if (a.backward)
            blank(Axis::KEYS, batch, {whole.k_start, s.k_start}, worker, blocks);
    }

    FAB_DEVICE void blank_spare(Axis axis, Span used) const
    {
        const int worker = block * WARPS + warp_id();
        blank(axis, 0, {0, used.begin}, worker, blocks * WARPS);
        blank(axis, 0, {used.end, axis == Axis::KEYS ? a.p.total_k : a.p.total_q}, worker,
              blocks * WARPS);
    }

    // A warp takes every head of a row.
    FAB_DEVICE void blank(Axis axis, int batch, Span rows, int worker, int workers) const
    {
        const fabattn_params &p = a.p;
        for (int row = rows.begin + worker; row < rows.end; row += workers) {
            if (axis == Axis::KEYS) {
                zero(p.dk, batch, row, p.kv_heads, p.head_dim);
                zero(p.dv, batch, row, p.kv_heads, p.head_dim_v);
                continue;
            }
            zero(a.backward ? p.dq : p.out, batch, row, p.heads,
                 a.backward ? p.head_dim : p.head_dim_v);
            float *per_query = a.backward ? p.softmax_d : p.lse;
            for (int head = lane_id(); per_query && head < p.heads; head += FAB_WARP)
                per_query[Sequence{batch}.lse_index(p, row, head)] = a.backward ? 0 : INF;
        }
    }

    static FAB_DEVICE void zero(const fabattn_tensor &t, int batch, int row, int heads, int columns)
    {
        const unsigned across = columns / 8;
        for (unsigned i = lane_id(); i < heads * across; i += FAB_WARP)
            reinterpret_cast<uint4 *>(row_of(t, batch, row, i / across))[i % across] = {};
    }
};

} // namespace fab
