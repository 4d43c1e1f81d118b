// Sixteen rows of a matrix, spread over a warp's registers as mma.sync and wgmma both keep them.
//
// A thread holds rows lane / 4 and lane / 4 + 8, and in each group of eight columns the two from
// 2 * (lane % 4). The four threads that share a row are a quad.
#pragma once

#include "element.cuh"

#define FAB_UNROLL _Pragma("unroll")

namespace fab
{

// The row of this thread's first (half 0) or second (half 1) values.
FAB_DEVICE int fragment_row(int half)
{
    return lane_id() / 4 + 8 * half;
}

FAB_DEVICE int fragment_column()
{
    return 2 * (lane_id() % 4);
}

FAB_DEVICE float quad_max(float x)
{
    x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
    return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

FAB_DEVICE float quad_sum(float x)
{
    x += __shfl_xor_sync(ALL_LANES, x, 1);
    return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

// An accumulator.
template <int COLUMNS>
struct Fragment {
    float x[COLUMNS / 8][4];

    // Calls f(value, half, column), the column counted from fragment_column().
    template <class F>
    FAB_DEVICE void each(F f)
    {
        FAB_UNROLL
        for (int i = 0; i < COLUMNS / 2; i++)
            f(x[i / 4][i % 4], i / 2 % 2, i / 4 * 8 + i % 2);
    }

    FAB_DEVICE void clear()
    {
        each([](float &value, int, int) { value = 0; });
    }

    // This thread's values in the `group`th eight columns.
    FAB_DEVICE float4 vector(int group) const
    {
        return {x[group][0], x[group][1], x[group][2], x[group][3]};
    }

    FAB_DEVICE void set_vector(int group, float4 v)
    {
        x[group][0] = v.x, x[group][1] = v.y, x[group][2] = v.z, x[group][3] = v.w;
    }

    FAB_DEVICE void scale_rows(const float (&factor)[2])
    {
        each([&](float &value, int half, int) { value *= factor[half]; });
    }
};

// The left operand of a product, 16 columns to a step.
template <int COLUMNS>
struct PackedFragment {
    element2 x[COLUMNS / 16][4];

    // The two neighbours in the `group`th eight columns.
    FAB_DEVICE element2 &pair(int group, int half) { return x[group / 2][group % 2 * 2 + half]; }

    // This thread's pairs in the `step`th 16 columns.
    FAB_DEVICE uint4 vector(int step) const
    {
        return {x[step][0], x[step][1], x[step][2], x[step][3]};
    }

    FAB_DEVICE void set_vector(int step, uint4 v)
    {
        x[step][0] = v.x, x[step][1] = v.y, x[step][2] = v.z, x[step][3] = v.w;
    }

    // Sets each pair to f(group, half).
    template <class F>
    FAB_DEVICE void fill(F f)
    {
        FAB_UNROLL
        for (int i = 0; i < COLUMNS / 4; i++)
            pair(i / 2, i % 2) = f(i / 2, i % 2);
    }

    FAB_DEVICE void round_from(const Fragment<COLUMNS> &f)
    {
        fill([&](int group, int half) {
            return pack(f.x[group][2 * half], f.x[group][2 * half + 1]);
        });
    }
};

// c += a b, for 16 rows, 8 columns and 16 of the summed dimension.
FAB_DEVICE void mma(float (&c)[4], const element2 (&a)[4], element2 b0, element2 b1)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32." FAB_PTX_TYPE "." FAB_PTX_TYPE ".f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else // SM 7.5 sums 8 at a time, from the same registers
    FAB_UNROLL
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32." FAB_PTX_TYPE "." FAB_PTX_TYPE ".f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
#endif
}

// Thread t of a quad ends with every thread's x[t].
FAB_DEVICE void quad_transpose(element2 (&x)[4])
{
    FAB_UNROLL
    for (int bit = 1; bit <= 2; bit *= 2) {
        const bool upper = lane_id() & bit;
        FAB_UNROLL
        for (int i = 0; i < 4; i++) {
            if (i & bit)
                continue;
            const element2 got = __shfl_xor_sync(ALL_LANES, upper ? x[i] : x[i + bit], bit);
            x[i] = upper ? got : x[i];
            x[i + bit] = upper ? x[i + bit] : got;
        }
    }
}

// Writes the first `columns` of one of this thread's rows, times `scale`; 0 columns skips it.
// The quad trades pairs first, so that each thread stores 16 bytes. The whole warp must call.
template <int COLUMNS>
FAB_DEVICE void store_row(element *row, int columns, const Fragment<COLUMNS> &f, int half,
                          float scale)
{
    const auto pair = [&](int group) {
        return pack_result(f.x[group][2 * half] * scale, f.x[group][2 * half + 1] * scale);
    };
    const int mine = unhoisted(4 * fragment_column());
    FAB_UNROLL
    for (int group = 0; group + 4 <= COLUMNS / 8; group += 4) {
        element2 x[4] = {pair(group), pair(group + 1), pair(group + 2), pair(group + 3)};
        quad_transpose(x);
        const int column = 8 * group + mine;
        if (column < columns)
            *reinterpret_cast<uint4 *>(row + column) = {x[0], x[1], x[2], x[3]};
    }
    FAB_UNROLL
    for (int group = COLUMNS / 32 * 4; group < COLUMNS / 8; group++)
        if (8 * group < columns)
            *reinterpret_cast<element2 *>(row + 8 * group + fragment_column()) = pair(group);
}

// The same without rounding, for a partial result.
template <int COLUMNS>
FAB_DEVICE void store_row(float *row, int columns, const Fragment<COLUMNS> &f, int half,
                          float scale)
{
    FAB_UNROLL
    for (int group = 0; group < COLUMNS / 8; group++)
        if (8 * group < columns)
            *reinterpret_cast<float2 *>(row + 8 * group + fragment_column()) = {
                f.x[group][2 * half] * scale, f.x[group][2 * half + 1] * scale};
}

} // namespace fab
