// The blocks of a cluster run at the same time, and reach each other's shared memory.
#pragma once

#include "../common/shared_tile.cuh"

namespace fab
{

// The block whose producers load for all.
constexpr int LEADING_BLOCK = 0;

FAB_DEVICE int cluster_rank()
{
    return blockIdx.x % CLUSTER;
}

// The same place in another block's shared memory.
FAB_DEVICE uint32_t address_in(int rank, uint32_t address)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

// An address also names its block, above the bits that a matrix descriptor has room for.
FAB_DEVICE uint32_t offset_in_block(uint32_t address)
{
    return CLUSTER > 1 ? address % (1 << 18) : address;
}

// For all the threads of all its blocks.
FAB_DEVICE void sync_cluster()
{
    if constexpr (CLUSTER > 1) {
        __syncwarp();
        asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    } else {
        __syncthreads();
    }
}

} // namespace fab
