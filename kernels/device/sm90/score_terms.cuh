// The bias and the mask on SM 9.0. TMA brings the bias, and the mask comes as bits. Both are
// fetched into registers before the product for the scores starts.
#pragma once

#include "../common/bias.cuh"
#include "tma.cuh"

namespace fab
{

constexpr bool BIASED = (FEATURES & FABATTN_FEATURE_BIAS) != 0;

// Of a warp's 16 rows. Those are queries if keys are the MAJOR dimension of the bias's tile, as in
// the forward pass, and otherwise keys.
template <Major MAJOR, int COLUMNS>
class ScoreTerms
{
  public:
    FAB_DEVICE explicit ScoreTerms(const fab_args &args) : a(args) {}

    FAB_DEVICE void fetch_mask(bool is_holed, int batch, int head, int row, int column)
    {
        holed = is_holed;
        memset(words, 0, sizeof words); // or the compiler would keep the last ones for a whole step
        if (!holed)
            return;
        const MaskMatrix matrix(a, batch, head);
        FAB_UNROLL
        for (int i = 0; i < WORDS; i++) {
            const int first = column + i * FAB_SQUARE;
            const uint32_t *const bits =
                MAJOR == Major::K ? matrix.keys_kept(row, first) : matrix.queries_kept(row, first);
            words[0][i] = bits[fragment_row(0)];
            words[1][i] = bits[fragment_row(1)];
        }
    }

    // From the ring's item n, which is then free. No product may be running: the fence would wait.
    template <int DEPTH, class Tile>
    FAB_DEVICE void fetch_bias(Ring<DEPTH> &ring, unsigned n, Tile buffers, int row)
    {
        bias = {};
        if (!has_bias(a))
            return;
        ring.wait(n);
        FAB_UNROLL
        for (int step = 0; step < COLUMNS / 16; step++)
            load_left<MAJOR>(bias.x[step], buffers[ring.buffer(n)], row, 16 * step);
        publish_to_async_units(); // the release alone does not keep TMA behind these loads
        ring.release(n);
    }

    FAB_DEVICE void apply(Fragment<COLUMNS> &scores)
    {
        if (has_bias(a)) {
            FAB_UNROLL
            for (int i = 0; i < COLUMNS / 4; i++)
                add_bias(a, scores.x[i / 2] + i % 2 * 2, bias.pair(i / 2, i % 2));
        }
        if (!holed)
            return;
        // A thread has two bits of each byte. Close together, they become predicates at once.
        uint32_t mine[2] = {};
        FAB_UNROLL
        for (int i = 0; i < 2 * WORDS; i++)
            mine[i % 2] |= (words[i % 2][i / 2] >> fragment_column() & 0x03030303) << i / 2 * 2;
        scores.each([&](float &score, int half, int column) {
            if (!(mine[half] & 1u << (column % FAB_SQUARE + column / FAB_SQUARE * 2)))
                score = -INF;
        });
    }

  private:
    static constexpr int WORDS = COLUMNS / FAB_SQUARE;
    static_assert(!BIASED || (COLUMNS % FAB_SQUARE == 0 && FAB_SQUARES_AT_ONCE % WORDS == 0));

    const fab_args &a;
    bool holed = false;
    uint32_t words[2][WORDS];
    PackedFragment<COLUMNS> bias;
};

} // namespace fab
