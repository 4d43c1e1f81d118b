// Global to shared memory with cp.async, by a block. SM 7.5 has none: there the same
// calls copy through registers, and a wait is only the barrier.
#pragma once

#include "../common/shared_tile.cuh"

namespace fab
{

// Copies 16 bytes, or writes zeros without reading.
FAB_DEVICE void copy_chunk(uint32_t to, const void *from, bool real)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .pred skip; setp.eq.b32 skip, %2, 0;"
                 "  cp.async.cg.shared.global.L2::128B [%0], [%1], 16, skip; }" ::"r"(to),
                 "l"(from), "r"(int(real)));
#else
    const uint4 x = real ? __ldg(static_cast<const uint4 *>(from)) : uint4{};
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(x.x), "r"(x.y), "r"(x.z),
                 "r"(x.w));
#endif
}

// Closes a group of copies. Every thread must close the same number, empty or not.
FAB_DEVICE void commit_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;");
#endif
}

// Waits until all but the newest PENDING groups of the whole block have landed.
template <int PENDING>
FAB_DEVICE void await_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
    __syncthreads();
}

template <int TEAM>
FAB_DEVICE unsigned team_index()
{
    return TEAM == THREADS ? threadIdx.x : threadIdx.x % TEAM;
}

// Fills `tile` with `rows` rows of `columns`, and zeros around them. A thread asks address_of(row)
// for its rows in rising order, `Tile::CHUNKS` threads to a row. A TEAM of threads may do it all.
template <int TEAM = THREADS, class Tile, class AddressOf>
FAB_DEVICE void gather_tile(Tile tile, int rows, int columns, AddressOf address_of)
{
    constexpr int STEP = TEAM / Tile::CHUNKS;
    const int first = team_index<TEAM>() / Tile::CHUNKS, chunk = threadIdx.x % Tile::CHUNKS;
    FAB_UNROLL
    for (int down = 0; down < Tile::ROWS; down += STEP) {
        if (down + STEP > Tile::ROWS && first + down >= Tile::ROWS)
            break;
        const element *from = address_of(first + down) + 8 * chunk;
        FAB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            copy_chunk(tile.at(first, chunk, down) + panel * Tile::PANEL_BYTES,
                       from + panel * Tile::PANEL_COLUMNS,
                       first < rows - down && 8 * chunk < columns - panel * Tile::PANEL_COLUMNS);
    }
}

// The same for rows a fixed stride apart, from `first` up to `end`, with one running pointer.
template <int TEAM = THREADS, class Tile>
FAB_DEVICE void copy_tile(Tile tile, int first, int end, int columns, const element *from,
                          int64_t stride)
{
    from += (first + team_index<TEAM>() / Tile::CHUNKS) * stride;
    gather_tile<TEAM>(tile, end - first, columns, [&](int) {
        const element *row = from;
        from = opaque(from + TEAM / Tile::CHUNKS * stride);
        return row;
    });
}

} // namespace fab
