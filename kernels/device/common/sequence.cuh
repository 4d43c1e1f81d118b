// Where one sequence of a call lies, and which of its rows take part.
#pragma once

#include "mask.cuh"

namespace fab
{

// Whether the sequences after `batch` are padding: the next starts before this one.
FAB_DEVICE bool padding_follows(const int *cu_seqlens, int batch)
{
    return cu_seqlens[batch + 1] < cu_seqlens[batch];
}

// Sequence `batch` of a varlen tensor, which is empty if padding follows.
FAB_DEVICE Span varlen_rows(const int *cu_seqlens, int batch, int total)
{
    const int begin = clamp(cu_seqlens[batch], 0, total);
    return {begin, clamp(cu_seqlens[batch + 1], begin, total)};
}

// A sequence's rows of k_new and v_new.
FAB_DEVICE Span new_rows(const fabattn_params &p, int batch)
{
    return p.cu_seqlens_new ? varlen_rows(p.cu_seqlens_new, batch, p.seqlen_new)
                            : Span{0, p.seqlen_new};
}

// Where they go. Servers pad a batch with sequences at -1, which then have no key and no page.
FAB_DEVICE int first_new_place(const fabattn_params &p, int batch)
{
    return min(p.seqused_k[batch], FAB_MAX_LENGTH);
}

// Varlen tensors have a batch stride of 0.
struct Sequence {
    int batch;
    int q_start, q_length;
    int k_batch; // differs from batch under cache_batch_idx
    int k_start, k_length;
    int k_padding; // rows from k_start that are no keys; see align_to_boxes
    int k_skipped; // the position of the row at k_start

    // With every row that it has room for.
    static FAB_DEVICE Sequence room(const fab_args &a, int batch)
    {
        const fabattn_params &p = a.p;
        const bool paged = has(FABATTN_FEATURE_PAGED) && p.block_table;
        Span q = {0, p.seqlen_q}, k = {0, p.seqlen_k};
        if (p.cu_seqlens_q)
            q = varlen_rows(p.cu_seqlens_q, batch, p.total_q);
        if (p.cu_seqlens_k)
            k = varlen_rows(p.cu_seqlens_k, batch, paged ? INT32_MAX : p.total_k);
        if (p.cu_seqlens_k && p.seqused_k && !a.backward) // they may overlap, in any order
            k.end = p.total_k;
        if (paged)
            k = {0, p.seqused_k ? p.seqlen_k : min(k.size(), p.seqlen_k)};
        return {batch, q.begin, q.size(), batch, k.begin, k.size()};
    }

    // With those that are in use. Lengths in device memory were never checked, so they are clamped.
    static FAB_DEVICE Sequence whole(const fab_args &a, int batch)
    {
        const fabattn_params &p = a.p;
        Sequence s = room(a, batch);
        if (p.seqused_q)
            s.q_length = clamp(p.seqused_q[batch], 0, s.q_length);
        if (has(FABATTN_FEATURE_CACHE) && p.seqused_k)
            s.k_length =
                clamp(first_new_place(p, batch) + new_rows(p, batch).size(), 0, s.k_length);
        else if (p.seqused_k)
            s.k_length = clamp(p.seqused_k[batch], 0, s.k_length);
        if (has(FABATTN_FEATURE_CACHE) && p.leftpad_k) {
            s.skip_keys(clamp(p.leftpad_k[batch], 0, s.k_length));
            s.k_skipped = 0;
        }
        if (has(FABATTN_FEATURE_CACHE) && p.cache_batch_idx)
            s.k_batch = p.cache_batch_idx[batch];
        return s;
    }

    // Less the first queries if they see no key, and the first keys if no query sees them; the band
    // leaves no others out. So no kernel reads them, and none meets a row or a column that is
    // wholly masked. The setup kernel writes their results. A forward pass over a cache keeps all
    // its queries, so that decoding needs no such kernel. A bias or a mask keeps all the keys, so
    // that its rows stay aligned.
    static FAB_DEVICE Sequence of(const fab_args &a, int batch)
    {
        Sequence s = whole(a, batch);
        const Band band = s.band(a);
        const int blind = s.k_length == 0 ? s.q_length : max(-band.high, 0);
        const int unseen = has(FABATTN_FEATURE_CHUNK) ? band.span(0).begin : max(band.low, 0);
        s.skip_keys(s.q_length == 0 ? s.k_length : a.keeps_keys ? 0 : unseen);
        if (!a.keeps_queries) {
            s.q_start += blind;
            s.q_length -= blind;
        }
        if constexpr (ALIGNS)
            s.align_to_boxes(a);
        return s;
    }

    FAB_DEVICE Band band(const fab_args &a) const
    {
        const int diagonal = k_length - q_length;
        const Chunks chunks = {a.p.chunk, a.by_chunk, k_skipped + diagonal, k_skipped};
        return {q_length,
                k_length,
                diagonal - a.p.window_left,
                diagonal + a.p.window_right,
                ALIGNS ? k_padding : 0,
                chunks};
    }

    FAB_DEVICE element *query_row(const fabattn_tensor &t, int query, int head) const
    {
        return row_of(t, batch, q_start + query, head);
    }

    FAB_DEVICE element *key_row(const fabattn_tensor &t, int key, int kv_head) const
    {
        return row_of(t, k_batch, k_start + key, kv_head);
    }

    struct Place {
        int page, row;
    };

    FAB_DEVICE Place place_in_pages(const fab_args &a, int key) const
    {
        const int row = k_start + key, entry = divide(row, a.by_page_size);
        return {__ldg(a.p.block_table + batch * a.p.block_table_stride + entry),
                row - entry * a.p.page_size};
    }

    // key_row for a cache that may be paged.
    FAB_DEVICE element *cache_row(const fab_args &a, const fabattn_tensor &t, int key,
                                  int kv_head) const
    {
        if (!has(FABATTN_FEATURE_PAGED) || !a.p.block_table)
            return key_row(t, key, kv_head);
        const Place place = place_in_pages(a, key);
        return row_of(t, place.page, place.row, kv_head);
    }

    FAB_DEVICE int64_t lse_index(const fabattn_params &p, int query, int head) const
    {
        const int64_t first = p.cu_seqlens_q ? int64_t(head) * p.total_q
                                             : (int64_t(batch) * p.heads + head) * p.seqlen_q;
        return first + (q_start + query);
    }

  private:
    static constexpr bool ALIGNS = USES_TMA && (FEATURES & FABATTN_FEATURE_PAGED);

    FAB_DEVICE void skip_keys(int count)
    {
        k_start += count;
        k_length -= count;
        if constexpr (has(FABATTN_FEATURE_CHUNK))
            k_skipped += count;
    }

    // A TMA box lies in one page, so keys that start within a box and leave it are counted from the
    // start of that box.
    FAB_DEVICE void align_to_boxes(const fab_args &a)
    {
        const int within = k_start & (a.key_box - 1);
        if (a.p.block_table && !a.gathers && within + k_length > a.key_box) {
            k_padding = within;
            skip_keys(-within);
        }
    }
};

} // namespace fab
