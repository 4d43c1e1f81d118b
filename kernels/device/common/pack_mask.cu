// Reads the mask once, and notes what each square of it holds. For the SM 9.0 kernels it also packs
// it into bits. A warp takes FAB_SQUARES_AT_ONCE squares side by side, and a lane one row of them.
#include "masking.cuh"

using namespace fab;

namespace
{

static_assert(FAB_SQUARE == FAB_WARP);

// A bit for each byte that is not zero.
FAB_DEVICE uint32_t to_bits(uint4 bytes)
{
    const auto four = [](uint32_t x) { return (__vcmpne4(x, 0) & 0x08040201) * 0x01010101 >> 24; };
    return four(bytes.x) | four(bytes.y) << 4 | four(bytes.z) << 8 | four(bytes.w) << 12;
}

// Lane i ends with every lane's bit i. Each round swaps the two blocks off the diagonal.
FAB_DEVICE uint32_t transpose_bits(uint32_t x)
{
    FAB_UNROLL
    for (int width = FAB_WARP / 2; width > 0; width /= 2) {
        const uint32_t low = ~0u / ((1u << width) + 1),
                       other = __shfl_xor_sync(ALL_LANES, x, width);
        x = lane_id() & width ? (x & ~low) | (other >> width & low)
                              : (x & low) | (other & low) << width;
    }
    return x;
}

} // namespace

FAB_KERNEL(const __grid_constant__ fab_args a)
{
    await_previous_kernel();
    const fab_mask_space &m = a.mask;
    const unsigned across = m.across / FAB_SQUARES_AT_ONCE, index = blockIdx.x * WARPS + warp_id();
    const unsigned matrix = index / across / m.down, batch = matrix / m.heads;
    if (batch >= m.batches)
        return;
    const int query = index / across % m.down * FAB_SQUARE, head = matrix % m.heads;
    const int first_key = index % across * FAB_SQUARES_AT_ONCE * FAB_SQUARE;
    const uint8_t *const row = mask_row(a, Sequence::of(a, batch), query + lane_id(), head);

    uint4 bytes[2 * FAB_SQUARES_AT_ONCE];
    FAB_UNROLL
    for (int i = 0; i < 2 * FAB_SQUARES_AT_ONCE; i++) {
        const int key = first_key + 16 * i;
        bytes[i] = key < a.p.seqlen_k ? *reinterpret_cast<const uint4 *>(row + key) : uint4{};
    }
    const MaskMatrix to(a, batch, head);
    FAB_UNROLL
    for (int i = 0; i < FAB_SQUARES_AT_ONCE; i++) {
        const int key = first_key + i * FAB_SQUARE;
        const uint32_t real = __funnelshift_lc(~0u, 0, max(a.p.seqlen_k - key, 0));
        const uint32_t kept = (to_bits(bytes[2 * i]) | to_bits(bytes[2 * i + 1]) << 16) & real;
        const uint8_t kind = __any_sync(ALL_LANES, kept != 0) * SOME_KEPT |
                             __any_sync(ALL_LANES, kept != real) * SOME_HIDDEN;
        if (lane_id() == 0)
            to.square(query, key) = kind;
        if (m.bits && a.backward)
            to.queries_kept(key, query)[lane_id()] = transpose_bits(kept);
        else if (m.bits)
            to.keys_kept(query, key)[lane_id()] = kept;
    }
}
