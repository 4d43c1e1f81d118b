// What the two SM 9.0 forward kernels share: the tiles, and how the producers load them.
#pragma once

#include "../common/outputs.cuh"
#include "queue.cuh"
#include "tma.cuh"
#include "wgmma.cuh"

#include <type_traits>

namespace fab
{

constexpr int ROW_GROUPS = TILE_M / FAB_WARPGROUP_ROWS;

using Rows = PackedRows<FAB_WARPGROUP_ROWS>;

// In a cluster it is sent with TMA, which moves 16 bytes at a time.
struct alignas(CLUSTER > 1 ? 16 : alignof(Work)) QueryWork : Work {
    int query[ROW_GROUPS]; // the first of each 64 rows
    Span blocks;           // of keys, as places in the list; taken last first
    Span seen[ROW_GROUPS]; // those of which each 64 rows see something
    BlockList list;
    Descales descales;

    // A sequence's spare rows go before its first, not after its last, since under a causal mask
    // the first tile is the cheapest. They get queries past the end, which are read as zeros and
    // never written. Likewise a tile with no keys takes a block past the end, and needs no path of
    // its own. A mask's lists are for tiles that start at the first query.
    FAB_DEVICE void lay_out(const fab_args &a)
    {
        const int each = Rows::query_count(a);
        const unsigned needed = ceil_div(sequence.q_length, each);
        const int spare = has_mask(a) ? 0 : ROW_GROUPS - 1 - (needed - 1) % ROW_GROUPS;
        const int first = row - spare * each;
        if constexpr (has(FABATTN_FEATURE_BIAS))
            list = BlockList::of(a, sequence.batch, head, row);
        const Span seen = key_blocks(a, *this, list, first, ROW_GROUPS * each);
        const int past = has_mask(a) ? 0 : ceil_div(sequence.k_length, TILE_N);
        blocks = seen.empty() ? Span{past, past + 1} : seen;
        for (int i = 0; i < ROW_GROUPS; i++)
            query[i] = first + i * each < 0 ? sequence.q_length : first + i * each;
        if constexpr (IS_FP8)
            descales = Descales::of(a, sequence.batch, divide(head, a.by_group));
    }

    // Real queries get at least one block.
    FAB_DEVICE void share_out(const fab_args &a)
    {
        const Band band = sequence.band(a);
#pragma unroll 1
        for (int i = 0; i < ROW_GROUPS; i++) {
            const Span own =
                band.span(query[i], Rows::query_count(a)).blocks(TILE_N).within(blocks);
            seen[i] = own.empty() && query[i] < sequence.q_length ? blocks : own;
        }
    }

    FAB_DEVICE Box query_box(const fab_args &a, const fab_tensor_map &map, int row_group) const
    {
        return Box::queries(map, sequence, head, query[row_group], Rows::query_count(a));
    }
};

// What such a box brings to a tile.
template <class Tile>
FAB_DEVICE int query_bytes(const fab_args &a)
{
    return Rows::query_count(a) * (SPLITS ? a.pack : 1) * Tile::PITCH * Tile::PANELS;
}

// TMA never writes the rows after the last whole pack, and what they held could slow the softmax.
FAB_DEVICE void clear_queries(uint32_t begin, uint32_t end)
{
    for (uint32_t at = begin + 16 * threadIdx.x; at < end; at += 16 * THREADS)
        shared_object<uint4>(at) = {};
    publish_to_async_units();
}

// While the kernel before still runs.
FAB_DEVICE void prefetch_maps(const fab_tensor_maps &maps)
{
    const fab_tensor_map *const first_used[] = {&maps.q, &maps.k, &maps.v};
    for (const fab_tensor_map *map : first_used)
        if (threadIdx.x == FAB_WARP)
            asm volatile("prefetch.tensormap [%0];" ::"l"(map));
}

FAB_DEVICE bool paged(const fab_args &a)
{
    return has(FABATTN_FEATURE_PAGED) && a.p.block_table;
}

// Small pages are gathered with cp.async.
FAB_DEVICE bool gathers(const fab_args &a)
{
    return has(FABATTN_FEATURE_PAGED) && a.gathers;
}

FAB_DEVICE int producer_lanes(const fab_args &a)
{
    return paged(a) ? FAB_WARP : 1;
}

// wgmma may read what was gathered only after a fence. That would wait for a running product, so
// one fence serves all the products of a step, after await() has waited for their operands.
template <class Await>
FAB_DEVICE void fence_gathered(const fab_args &a, Await await)
{
    if (gathers(a)) {
        await();
        publish_to_async_units();
    }
}

// Some columns of K or V, block after block, as the items of a ring.
template <class Tile, int DEPTH>
struct KeyStream {
    const fab_args &a;
    const fabattn_tensor &tensor;
    const fab_tensor_map &map;
    Span columns;
    Ring<DEPTH, CLUSTER> &ring;
    Tile buffers;
    unsigned n = 0;

    // Loads a tile's blocks.
    FAB_DEVICE void operator()(const QueryWork &w)
    {
        // With pages, there are no registers for a copy.
        std::conditional_t<has(FABATTN_FEATURE_PAGED), const Sequence &, Sequence> s = w.sequence;
        const Span blocks = w.blocks;
        const int kv_head = divide(w.head, a.by_group);
        const Evict evict = decodes(s.q_length) ? Evict::FIRST : Evict::NORMALLY;
        if (paged(a) && !gathers(a))
            return feed_pages(s, kv_head, blocks, evict);
#pragma unroll 1
        for (int place = blocks.end - 1; place >= blocks.begin; place--) {
            const int key = w.list.at(a, place).block * TILE_N;
            if (gathers(a)) {
                gather(s, kv_head, key);
            } else {
                pace();
                Box::keys(map, s, kv_head, key).from(columns.begin, evict).feed(ring, n, buffers);
            }
            n++;
        }
    }

  private:
    static constexpr int ROUND = TILE_N % FAB_WARP ? FAB_LEAST_BOX : FAB_WARP; // rows, gathered

    static constexpr int IN_FLIGHT = ceil_div(32 * 1024, Tile::BYTES); // blocks, when decoding

    // One tile holds these queries, so each key is read once.
    FAB_DEVICE bool decodes(int queries) const
    {
        return SPLITS && queries <= a.query_tiles.tile_rows;
    }

    // When every block decodes, more loads in flight only queue, and memory serves them worse.
    FAB_DEVICE void pace()
    {
        if (IN_FLIGHT < DEPTH && decodes(a.p.seqlen_q) && n >= IN_FLIGHT)
            ring.wait(n - IN_FLIGHT);
    }

    // A block is several boxes. Each lane loads one, and looks up its page a block ahead.
    FAB_DEVICE void feed_pages(const Sequence &s, int kv_head, Span blocks, Evict evict)
    {
        const int row = min(lane_id() * a.key_box, TILE_N - a.key_box);
        const auto look_up = [&](int key) {
            return key < s.k_length ? s.place_in_pages(a, key) : Sequence::Place{};
        };
        int key = (blocks.end - 1) * TILE_N + row;
        Sequence::Place place = look_up(key);
#pragma unroll 1
        for (int left = blocks.size(); left > 0; left--, n++) {
            const Box mine =
                Box::paged_keys(a, map, s, kv_head, key, place).from(columns.begin, evict);
            if (left > 1)
                place = look_up(key -= TILE_N);
            pace();
            Barrier &done = ring.acquire(n);
            done.arrive_expecting(Tile::BYTES / FAB_WARP);
            if (lane_id() * a.key_box < TILE_N)
                mine.load(buffers[ring.buffer(n)], done, row);
            __syncwarp();
        }
    }

    // Each lane looks up one key of each round, and then eight lanes copy a row.
    FAB_DEVICE void gather(const Sequence &s, int kv_head, int key) const
    {
        constexpr int ROUNDS = TILE_N / ROUND;
        unsigned offsets[ROUNDS];
        FAB_UNROLL
        for (int i = 0; i < ROUNDS; i++) {
            const int mine = key + i * ROUND + lane_id() % ROUND;
            const auto place = mine < s.k_length ? s.place_in_pages(a, mine) : Sequence::Place{};
            offsets[i] = Box::offset_of(map, place.page, place.row) - FAB_MAP_BIAS;
        }
        Barrier &done = ring.acquire(n);
#pragma unroll 1
        for (int row = 0; row < TILE_N; row += ROUND) {
            copy_rows({buffers[ring.buffer(n)].base + row * Tile::PITCH}, kv_head, offsets[0],
                      s.k_length - key - row);
            FAB_UNROLL
            for (int i = 1; i < ROUNDS; i++)
                offsets[i - 1] = offsets[i];
        }
        done.arrive_after_copies();
    }

    // Fills a round's rows, of which `count` are keys, from the offsets that the lanes hold.
    FAB_DEVICE void copy_rows(Tile to, int kv_head, unsigned lane_offset, int count) const
    {
        constexpr int AT_ONCE = FAB_WARP / Tile::CHUNKS;
        const int chunk = lane_id() % Tile::CHUNKS, first = lane_id() / Tile::CHUNKS;
        const int column = columns.begin + 8 * chunk;
        const auto origin =
            reinterpret_cast<char *>(opaque(row_of(tensor, 0, 0, kv_head) + column));
        unsigned offsets[ROUND / AT_ONCE];
        FAB_UNROLL
        for (int i = 0; i < ROUND / AT_ONCE; i++)
            offsets[i] = __shfl_sync(ALL_LANES, lane_offset, i * AT_ONCE + first);
        const int rows = unhoisted(count - first), room = unhoisted(columns.end - column);
        const uint32_t even = unhoisted(to.at(first, chunk)), odd = to.at(first + AT_ONCE, chunk);
        FAB_UNROLL
        for (int i = 0; i < ROUND / AT_ONCE; i++) {
            const char *const from = origin + uint64_t(offsets[i]) * map.unit_bytes;
            FAB_UNROLL
            for (int panel = 0; panel < Tile::PANELS; panel++)
                copy_chunk((i % 2 ? odd : even) + i / 2 * 8 * Tile::PITCH +
                               panel * Tile::PANEL_BYTES,
                           from + panel * Tile::PITCH,
                           i * AT_ONCE < rows && panel * Tile::PANEL_COLUMNS < room);
        }
    }
};

template <class Tile, int DEPTH>
FAB_DEVICE KeyStream<Tile, DEPTH> key_stream(const fab_args &a, const fabattn_tensor &tensor,
                                             const fab_tensor_map &map, Span columns,
                                             Ring<DEPTH, CLUSTER> &ring, Tile buffers)
{
    return {a, tensor, map, columns, ring, buffers};
}

} // namespace fab
