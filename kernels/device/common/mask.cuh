// Which keys a query sees. Causal masks, windows and the ends of sequences are all one band.
#pragma once

#include "fragment.cuh"

namespace fab
{

// From begin up to, not including, end.
struct Span {
    int begin, end;

    FAB_DEVICE bool empty() const { return begin >= end; }
    FAB_DEVICE bool contains(int i) const { return begin <= i && i < end; }
    FAB_DEVICE int size() const { return end - begin; }

    // The blocks of `width` that it touches.
    FAB_DEVICE Span blocks(int width) const
    {
        return empty() ? Span{0, 0} : Span{int(unsigned(begin) / width), ceil_div(end, width)};
    }

    FAB_DEVICE Span within(Span other) const
    {
        return {max(begin, other.begin), min(end, other.end)};
    }

    // One of `parts` pieces whose sizes differ by at most 1.
    FAB_DEVICE Span part(int index, int parts) const
    {
        const int each = size() / parts, extra = size() % parts;
        const int first = begin + index * each + min(index, extra);
        return {first, first + each + (index < extra)};
    }
};

// Chunked attention: a row keeps only the chunk of columns that its position lies in.
struct Chunks {
    int size; // 0: there are none
    fab_divisor by_size;
    int first_row, first_column; // their positions

    FAB_DEVICE bool on() const { return has(FABATTN_FEATURE_CHUNK) && size > 0; }

    FAB_DEVICE Span of(int row) const
    {
        const int position = first_row + row;
        const int begin = (position < 0 ? -1 : divide(position, by_size)) * size - first_column;
        return {begin, begin + size};
    }
};

// The entries (i, j) of a rows x columns matrix with low <= j - i <= high.
struct Band {
    int rows, columns, low, high;
    // Not kept by transposed().
    int first_column = 0; // those before it are padding
    Chunks chunks = {};

    FAB_DEVICE Band transposed() const { return {columns, rows, -high, -low}; }

    // The columns that any of `count` rows from `first` keeps.
    FAB_DEVICE Span span(int first, int count = 1) const
    {
        if (first >= rows)
            return {0, 0};
        const int last = min(first + count, rows) - 1;
        const Span kept = {max(first + low, first_column), min(last + 1 + high, columns)};
        return chunks.on() ? kept.within({chunks.of(first).begin, chunks.of(last).end}) : kept;
    }

    // The blocks of `width` columns of which `count` rows from `first` keep every entry. Rows past
    // the last count as the last.
    FAB_DEVICE Span whole_blocks(int first, int count, int width) const
    {
        const int last = min(first + count, rows) - 1;
        Span kept = {max(last + low, first_column), min(first + high + 1, columns)};
        if (chunks.on())
            kept = kept.within({chunks.of(last).begin, chunks.of(min(first, last)).end});
        return {ceil_div(kept.begin, width), int(unsigned(max(kept.end, 0)) / width)};
    }
};

// A band, as one thread's two rows of a fragment see it.
struct RowMask {
    Span kept[2];

    // For the fragment whose first row is `row`.
    static FAB_DEVICE RowMask of(const Band &band, int row)
    {
        return {{band.span(row + fragment_row(0)), band.span(row + fragment_row(1))}};
    }

    // Sets what lies outside to -infinity.
    template <int COLUMNS>
    FAB_DEVICE void cut(Fragment<COLUMNS> &scores, int first_column) const
    {
        // As bits, which the compiler moves into predicates several at a time.
        constexpr int WORDS = ceil_div(COLUMNS, WORD_COLUMNS);
        uint32_t bits[2][WORDS];
        FAB_UNROLL
        for (int i = 0; i < 2 * WORDS; i++) {
            const int origin = first_column + i / 2 * WORD_COLUMNS + fragment_column();
            const Span &span = kept[i % 2];
            bits[i % 2][i / 2] = bits_below(span.end - origin) & ~bits_below(span.begin - origin);
        }
        scores.each([&](float &score, int half, int column) {
            const int bit = column % WORD_COLUMNS / 8 * 2 + column % 8;
            if (!(bits[half][column / WORD_COLUMNS] & 1u << bit))
                score = -INF;
        });
    }

  private:
    static constexpr int WORD_COLUMNS = 128; // of which a thread holds 32

    // A bit for each of this thread's columns (0, 1, 8, 9...) that is below `column`.
    static FAB_DEVICE uint32_t bits_below(int column)
    {
        const unsigned c = max(column, 0);
        return __funnelshift_lc(~0u, 0, c / 8 * 2 + min(c % 8, 2u));
    }
};

} // namespace fab
