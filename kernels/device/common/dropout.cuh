// The dropout pattern: a function of the two random words and (batch, head, query, key), whatever
// the tile sizes, so that both passes and every variant agree.
//
// One call of Philox2x32-7 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"; they know
// of no flaw from six rounds) gives a byte for each of the eight entries that a thread holds of an
// aligned 16 x 16 block. Its key is fixed, and so costs no register; the random words choose where
// each head's counters start.
//
// Seven bits of a byte are a draw. Adding keep_addend carries into the eighth if the entry is kept,
// for four entries at once. That would round the rate to 1/128, so a share of the calls,
// drop_fraction, use the next threshold up, which makes it exact.
#pragma once

#include "fragment.cuh"

namespace fab
{

FAB_DEVICE bool drops(const fab_args &a)
{
    return has(FABATTN_FEATURE_DROPOUT) && a.p.dropout_p > 0;
}

// What is kept of a thread's entries of a 16 x 16 block, in the top bits of its bytes.
struct Kept {
    // By the half of the queries. The 16-bit halves are neighbours along a row of the fragment, and
    // their bytes the first and the second eight keys.
    uint32_t word[2];

    // All ones in each half that is kept of a pair.
    FAB_DEVICE element2 pair_mask(int queries, int keys) const
    {
        return spread_signs(word[queries], 0x2200 + 0x1111 * keys);
    }

    FAB_DEVICE float select(float x, int queries, int keys, int neighbour) const
    {
        const uint32_t mask = spread_signs(word[queries], 0x1111 * (2 * neighbour + keys));
        return __uint_as_float(__float_as_uint(x) & mask);
    }

    FAB_DEVICE bool has(int queries, int keys, int neighbour) const
    {
        return word[queries] & 0x80u << 8 * (2 * neighbour + keys);
    }

    // For a fragment with keys down and queries across. The whole warp must call.
    FAB_DEVICE Kept transposed() const
    {
        Kept turned;
        FAB_UNROLL
        for (int i = 0; i < 2; i++)
            asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                         : "=r"(turned.word[i])
                         : "r"(word[i]));
        return turned;
    }

  private:
    // Each nibble of `bytes` names the byte of x whose top bit fills a byte of the result.
    static FAB_DEVICE uint32_t spread_signs(uint32_t x, uint32_t bytes)
    {
        asm("prmt.b32 %0, %0, 0, %1;" : "+r"(x) : "r"(bytes | 0x8888));
        return x;
    }
};

class Dropout
{
  public:
    // For the whole call. Without dropout, everything is kept.
    static FAB_DEVICE Dropout of(const fab_args &a)
    {
        if (!drops(a))
            return Dropout(uint2{});
        const uint2 *words = reinterpret_cast<const uint2 *>(a.p.rng_state);
        return Dropout(uint2{}).mixed(words[0]).mixed(words[1]);
    }

    // From that, for one head.
    FAB_DEVICE Dropout stream(int batch, int head) const
    {
        return mixed({unsigned(batch), unsigned(head)});
    }

    // From that, for the block at (query, key), both multiples of 16.
    FAB_DEVICE Kept draw(const fab_args &a, int query, int key) const
    {
        const uint2 counter = {origin.x + query + fragment_row(0),
                               origin.y + key + fragment_column()};
        const uint2 before = rounds<0, ROUNDS - 1>(counter), x = rounds<ROUNDS - 1, ROUNDS>(before);
        const uint32_t addend = a.keep_addend - (before.y < a.drop_fraction ? 0x01010101 : 0);
        return {{(x.x & 0x7f7f7f7f) + addend, (x.y & 0x7f7f7f7f) + addend}};
    }

    // Zeroes what is dropped of the fragment at (query, key).
    template <int COLUMNS>
    FAB_DEVICE void apply(const fab_args &a, PackedFragment<COLUMNS> &p, int query, int key) const
    {
        FAB_UNROLL
        for (int step = 0; step < COLUMNS / 16; step++) {
            const Kept kept = draw(a, query, key + 16 * step);
            FAB_UNROLL
            for (int i = 0; i < 4; i++)
                p.pair(2 * step + i / 2, i % 2) &= kept.pair_mask(i % 2, i / 2);
        }
    }

    // Calls f(group, index, kept) for each x[group][index] of the fragment at (query, key).
    template <int COLUMNS, class F>
    FAB_DEVICE void each(const fab_args &a, int query, int key, F f) const
    {
        FAB_UNROLL
        for (int step = 0; step < COLUMNS / 16; step++) {
            const Kept kept = draw(a, query, key + 16 * step);
            FAB_UNROLL
            for (int i = 0; i < 8; i++)
                f(2 * step + i / 4, i % 4, kept.has(i / 2 % 2, i / 4, i % 2));
        }
    }

  private:
    static constexpr int ROUNDS = 7;

    uint2 origin;

    FAB_DEVICE Dropout(uint2 start) : origin(start) {}

    FAB_DEVICE Dropout mixed(uint2 x) const
    {
        return rounds<0, ROUNDS>({origin.x ^ x.x, origin.y ^ x.y});
    }

    template <int FIRST, int END>
    static FAB_DEVICE uint2 rounds(uint2 c)
    {
        FAB_UNROLL
        for (uint32_t round = FIRST; round < END; round++) {
            const uint64_t product = uint64_t(c.x) * 0xd256d193;
            c = {uint32_t(product >> 32) ^ c.y ^ (round + 1) * 0x9e3779b9, uint32_t(product)};
        }
        return c;
    }
};

} // namespace fab
