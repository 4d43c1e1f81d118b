// Between global and shared memory with TMA, by one thread. What lies past the end of a
// sequence or of the head dim is read as zeros, and is not written.
#pragma once

#include "../common/work.cuh"
#include "pipeline.cuh"

namespace fab
{

// Where a box of a tensor map starts (see struct fab_tensor_map).
struct Box {
    const fab_tensor_map *map;
    int head, row, offset;
    int column = 0;
    Evict evict = Evict::NORMALLY;

    FAB_DEVICE Box from(int first_column, Evict when = Evict::NORMALLY) const
    {
        return {map, head, row, offset, first_column, when};
    }

    // Of a row of a batch entry or page.
    static FAB_DEVICE int offset_of(const fab_tensor_map &map, int outer, int row)
    {
        return FAB_MAP_BIAS + outer * map.batch_units + row * map.row_units;
    }

    // The box of `rows` from row `first` of its batch entry or page, of which `real` are not
    // clipped.
    static FAB_DEVICE Box of(const fab_tensor_map &map, int head, int outer, int first, int real,
                             int rows)
    {
        real = clamp(real, 0, rows);
        const int row = rows - real;
        return {&map, head, row, offset_of(map, outer, first - row)};
    }

    static FAB_DEVICE Box queries(const fab_tensor_map &map, const Sequence &s, int head, int query,
                                  int rows)
    {
        return of(map, head, s.batch, s.q_start + query, s.q_length - query, rows);
    }

    static FAB_DEVICE Box keys(const fab_tensor_map &map, const Sequence &s, int kv_head, int key)
    {
        return of(map, kv_head, s.k_batch, s.k_start + key, s.k_length - key, TILE_N);
    }

    // The same for fab_args.key_box keys of a paged cache.
    static FAB_DEVICE Box paged_keys(const fab_args &a, const fab_tensor_map &map,
                                     const Sequence &s, int kv_head, int key, Sequence::Place place)
    {
        Box box = of(map, kv_head, place.page, place.row, s.k_length - key, a.key_box);
        if (key == 0) { // a box with padding has no end to clip
            box.row -= s.k_padding;
            box.offset += s.k_padding * map.row_units;
        }
        return box;
    }

    // Starts filling `tile` from its row `to`, in so many BLOCKS; `done` must expect the bytes.
    template <int BLOCKS = 1, class Tile>
    FAB_DEVICE void load(Tile tile, Barrier &done, int to = 0) const
    {
        FAB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            load_panel<BLOCKS>(tile.base + to * Tile::PITCH + panel * Tile::PANEL_BYTES,
                               column + panel * Tile::PANEL_COLUMNS, done);
    }

    // Waits for a free buffer of `ring`, and makes this box, of `bytes`, its item n.
    template <int DEPTH, int BLOCKS, class Tile>
    FAB_DEVICE void feed(Ring<DEPTH, BLOCKS> &ring, unsigned n, Tile buffers,
                         int bytes = Tile::BYTES) const
    {
        Barrier &done = ring.acquire(n);
        done.arrive_expecting(bytes);
        for (int rank = 1; rank < BLOCKS; rank++)
            done.arrive_expecting_in(rank, bytes);
        load<BLOCKS>(buffers[ring.buffer(n)], done);
    }

    // Starts writing `tile`.
    template <class Tile>
    FAB_DEVICE void store(Tile tile) const
    {
        FAB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group"
                         " [%0, {%1, %2, %3, %4, %5}], [%6];" ::"l"(map),
                         "r"(column + panel * Tile::PANEL_COLUMNS), "r"(head), "r"(row),
                         "r"(offset), "r"(FAB_MAP_BIAS), "r"(tile.base + panel * Tile::PANEL_BYTES)
                         : "memory");
    }

    // Brings a tile as far as L2, while its buffer is still in use.
    template <class Tile>
    FAB_DEVICE void prefetch(Tile) const
    {
        FAB_UNROLL
        for (int panel = 0; panel < Tile::PANELS; panel++)
            asm volatile(
                "cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(map),
                "r"(column + panel * Tile::PANEL_COLUMNS), "r"(head), "r"(row), "r"(offset),
                "r"(FAB_MAP_BIAS));
    }

  private:
    // Only kernels for decoding take the hint. The others' producers have no registers for it.
    template <int BLOCKS>
    FAB_DEVICE void load_panel(uint32_t to, int first_column, Barrier &done) const
    {
#define FAB_LOAD(HOW, OPERAND)                                                                     \
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes" HOW \
                 " [%0], [%1, {%2, %3, %4, %5, %6}], [%7]" OPERAND ";" ::"r"(to),                  \
                 "l"(map), "r"(first_column), "r"(head), "r"(row), "r"(offset), "r"(FAB_MAP_BIAS), \
                 "r"(done.address()), "l"(cache_policy(evict)), "h"(uint16_t((1 << BLOCKS) - 1))   \
                 : "memory")
        if constexpr (BLOCKS > 1)
            FAB_LOAD(".multicast::cluster", ", %9");
        else if constexpr (has(FABATTN_FEATURE_SPLIT))
            FAB_LOAD(".L2::cache_hint", ", %8");
        else
            FAB_LOAD("", "");
#undef FAB_LOAD
    }
};

FAB_DEVICE void copy_bytes(uint32_t to, const void *from, int bytes, Barrier &done)
{
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(done.address())
        : "memory");
}

// To the same place in another block of the cluster, whose twin of `done` it arrives at.
FAB_DEVICE void send_bytes(int rank, uint32_t from, int bytes, Barrier &done)
{
    publish_to_async_units();
    done.arrive_expecting_in(rank, bytes);
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(address_in(rank, from)),
                 "r"(from), "r"(bytes), "r"(address_in(rank, done.address()))
                 : "memory");
}

FAB_DEVICE void store_bytes(void *to, uint32_t from, int bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from),
                 "r"(bytes)
                 : "memory");
}

FAB_DEVICE void add_floats(void *to, uint32_t from, int bytes)
{
    asm volatile(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to),
        "r"(from), "r"(bytes)
        : "memory");
}

// Closes the group of this thread's stores that the next two wait for.
FAB_DEVICE void commit_stores()
{
    asm volatile("cp.async.bulk.commit_group;");
}

// Until they have read their shared memory.
FAB_DEVICE void await_store_buffers()
{
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Until they have written their global memory.
FAB_DEVICE void await_stores()
{
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// Orders ordinary accesses to global memory with TMA's.
FAB_DEVICE void order_with_tma()
{
    asm volatile("fence.proxy.async.global;" ::: "memory");
}

// Writes a warp's 16 rows of `tile`.
template <class Tile>
FAB_DEVICE void store_rows(Tile tile, int row, const PackedFragment<Tile::COLUMNS> &f)
{
    FAB_UNROLL
    for (int step = 0; step < Tile::COLUMNS / 16; step++)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         tile.template block<true>(row, 16 * step)),
                     "r"(f.x[step][0]), "r"(f.x[step][1]), "r"(f.x[step][2]), "r"(f.x[step][3])
                     : "memory");
}

} // namespace fab
