// The results of rows that no tile owns: queries that see no key, keys that no query sees, and, on
// request, the spare rows: those that are in no sequence, or past the ones that it uses.
//
// Every block looks at every sequence, and takes its share of whatever it finds. Most find nothing.
#pragma once

#include "block_scan.cuh"
#include "sinks.cuh"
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
            const Sequence room = Sequence::room(a, batch), s = Sequence::of(a, batch);
            q_end = max(q_end, room.q_start + room.q_length);
            k_end = max(k_end, room.k_start + room.k_length);
            const bool trimmed =
                s.q_length < room.q_length || (a.backward && s.k_length < room.k_length);
            unsigned found = __ballot_sync(ALL_LANES, trimmed && batch == first + lane_id());
            for (; found; found &= found - 1)
                blank_trimmed(first + __ffs(found) - 1);
        }
        if (!a.p.zero_spare_rows)
            return;
        if (a.p.cu_seqlens_q)
            blank_spare(Rows::SPARE_QUERIES, {Sequence::room(a, 0).q_start, block_max(q_end)});
        if (a.p.cu_seqlens_k && a.backward)
            blank_spare(Rows::KEYS, {Sequence::room(a, 0).k_start, block_max(k_end)});
    }

  private:
    enum class Rows { BLIND_QUERIES, SPARE_QUERIES, KEYS };

    const fab_args &a;
    const int sequences, block, blocks;

    // By the one warp of each block that found it.
    FAB_DEVICE void blank_trimmed(int batch) const
    {
        const Sequence room = Sequence::room(a, batch), s = Sequence::of(a, batch);
        const int worker = (block + batch) % blocks;
        blank(Rows::BLIND_QUERIES, batch, {room.q_start, s.q_start}, worker, blocks);
        if (a.backward)
            blank(Rows::KEYS, batch, {room.k_start, s.k_start}, worker, blocks);
        if (!a.p.zero_spare_rows)
            return;
        blank(Rows::SPARE_QUERIES, batch, {s.q_start + s.q_length, room.q_start + room.q_length},
              worker, blocks);
        if (a.backward)
            blank(Rows::KEYS, batch, {s.k_start + s.k_length, room.k_start + room.k_length}, worker,
                  blocks);
    }

    FAB_DEVICE void blank_spare(Rows kind, Span used) const
    {
        const int worker = block * WARPS + warp_id();
        blank(kind, 0, {0, used.begin}, worker, blocks * WARPS);
        blank(kind, 0, {used.end, kind == Rows::KEYS ? a.p.total_k : a.p.total_q}, worker,
              blocks * WARPS);
    }

    // A warp takes every head of a row.
    FAB_DEVICE void blank(Rows kind, int batch, Span rows, int worker, int workers) const
    {
        const fabattn_params &p = a.p;
#pragma unroll 1
        for (int row = rows.begin + worker; row < rows.end; row += workers) {
            if (kind == Rows::KEYS) {
                zero(p.dk, batch, row, p.kv_heads, p.head_dim);
                zero(p.dv, batch, row, p.kv_heads, p.head_dim_v);
                continue;
            }
            zero(a.backward ? p.dq : p.out, batch, row, p.heads,
                 a.backward ? p.head_dim : p.head_dim_v);
            const bool blind = kind == Rows::BLIND_QUERIES;
#pragma unroll 1
            for (int head = lane_id(); head < p.heads; head += FAB_WARP) {
                const int64_t at = Sequence{batch}.lse_index(p, row, head);
                if (a.backward && p.softmax_d)
                    p.softmax_d[at] = blind && p.dlse ? -p.dlse[at] : 0;
                if (!a.backward && p.lse)
                    p.lse[at] = blind && p.sinks ? p.sinks[head] : empty_lse(a);
            }
        }
    }

    static FAB_DEVICE void zero(const fabattn_tensor &t, int batch, int row, int heads, int columns)
    {
        const unsigned across = columns / 8;
#pragma unroll 1
        for (unsigned i = lane_id(); i < heads * across; i += FAB_WARP)
            reinterpret_cast<uint4 *>(row_of(t, batch, row, i / across))[i % across] = {};
    }
};

} // namespace fab
