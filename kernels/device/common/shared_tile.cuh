// A matrix of elements in shared memory.
//
// It is cut into panels of 64 columns, each stored row by row, with a row's 16-byte chunks permuted
// so that eight rows of one chunk touch every bank once: the 128-byte swizzle that TMA writes and
// wgmma reads. Where 64 does not divide, a kernel with TMA leaves part of its last panel unused,
// and any other has panels of 32.
#pragma once

#include "fragment.cuh"

namespace fab
{

extern __shared__ __align__(1024) unsigned char dynamic_smem[];

// Where this block's dynamic shared memory starts.
FAB_DEVICE uint32_t shared_base()
{
    return uint32_t(__cvta_generic_to_shared(dynamic_smem));
}

template <class T>
FAB_DEVICE T &shared_object(uint32_t address)
{
    return *reinterpret_cast<T *>(dynamic_smem + (address - shared_base()));
}

// Which dimension of an operand runs along the rows of its tile: the summed one, or the other.
enum class Major { K, MN };

template <int ROWS_, int COLUMNS_>
struct SharedTile {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_;
    static constexpr int PANEL_COLUMNS = USES_TMA || COLUMNS % 64 == 0 ? 64 : 32;
    static constexpr int PANELS = (COLUMNS + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    static constexpr int CHUNKS = PANEL_COLUMNS / 8; // in a row of a panel
    static constexpr int PITCH = 2 * PANEL_COLUMNS;
    static constexpr int PANEL_BYTES = ROWS * PITCH;
    static constexpr int BYTES = PANELS * PANEL_BYTES;
    static_assert(ROWS % 8 == 0 && COLUMNS % (USES_TMA ? 16 : 32) == 0);

    uint32_t base;

    // The i-th of an array of tiles that starts with this one.
    FAB_DEVICE SharedTile operator[](int i) const { return {base + i * BYTES}; }

    // The address of columns 8 * chunk onwards in row `row + eights`. The permutation repeats every
    // eight rows, so a multiple of 8 given apart becomes an immediate offset.
    FAB_DEVICE uint32_t at(unsigned row, unsigned chunk, unsigned eights = 0) const
    {
        const unsigned swizzle = row / (8 / CHUNKS) % CHUNKS;
        return base + (row * PITCH + (chunk % CHUNKS ^ swizzle) * 16) +
               (chunk / CHUNKS * PANEL_BYTES + eights * PITCH);
    }

    // This lane's address in a 16 x 16 block moved as four 8 x 8 ones: down first, or across first.
    template <bool DOWN_FIRST>
    FAB_DEVICE uint32_t block(int row, unsigned column) const
    {
        const unsigned lane = lane_id(), second = lane / 8 % 2, last = lane / 16;
        return at(lane % 8 + 8 * (DOWN_FIRST ? second : last),
                  column / 16 * 2 | (DOWN_FIRST ? last : second), row);
    }
};

// Keys that only one tile reads should not push out of L2 what is still wanted: the code, the
// results, and the keys that warming.cuh has fetched.
enum class Evict { NORMALLY, FIRST };

// For an instruction's .L2::cache_hint.
FAB_DEVICE uint64_t cache_policy(Evict evict)
{
    // As with no hint. Under createpolicy's evict_normal, keys that many blocks share come slower.
    constexpr uint64_t DEFAULT = uint64_t(1) << 60;
    uint64_t first;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    return evict == Evict::FIRST ? first : DEFAULT;
}

// Starts copying 16 bytes from global memory, or writes zeros without reading.
template <Evict EVICT = Evict::NORMALLY>
FAB_DEVICE void copy_chunk(uint32_t to, const void *from, bool real)
{
#if __CUDA_ARCH__ >= 800
    if constexpr (EVICT == Evict::NORMALLY)
        asm volatile("{ .reg .pred skip; setp.eq.b32 skip, %2, 0;"
                     "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(to),
                     "l"(from), "r"(int(real)));
    else
        asm volatile("{ .reg .pred skip; setp.eq.b32 skip, %2, 0;"
                     "  cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, skip, %3;"
                     "}" ::"r"(to),
                     "l"(from), "r"(int(real)), "l"(cache_policy(EVICT)));
#else
    const uint4 x = real ? __ldg(static_cast<const uint4 *>(from)) : uint4{};
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(x.x), "r"(x.y), "r"(x.z),
                 "r"(x.w));
#endif
}

template <bool TRANSPOSE>
FAB_DEVICE void load_matrices(element2 (&x)[4], uint32_t address)
{
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(address));
}

// One step of a left operand: 16 rows from m, 16 of the summed dimension from k.
template <Major MAJOR, class Tile>
FAB_DEVICE void load_left(element2 (&x)[4], Tile tile, int m, int k)
{
    if constexpr (MAJOR == Major::K)
        load_matrices<false>(x, tile.template block<true>(m, k));
    else
        load_matrices<true>(x, tile.template block<false>(k, m));
}

// The first COLUMNS of sixteen rows, as a left operand.
template <int COLUMNS, class Tile>
FAB_DEVICE void load_rows(PackedFragment<COLUMNS> &f, Tile tile, int row)
{
    FAB_UNROLL
    for (int step = 0; step < COLUMNS / 16; step++)
        load_left<Major::K>(f.x[step], tile, row, 16 * step);
}

} // namespace fab
