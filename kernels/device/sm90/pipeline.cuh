// How the warps of a block hand buffers to each other: mbarriers, and rings of them.
#pragma once

#include "../common/work.cuh"
#include "cluster.cuh"

namespace fab
{

constexpr int WARPGROUP_WARPS = 4;
constexpr int CONSUMERS = WARPS / WARPGROUP_WARPS; // warpgroups that compute
constexpr int WARPGROUP_THREADS = WARPGROUP_WARPS * FAB_WARP;
constexpr int CONSUMER_THREADS = CONSUMERS * WARPGROUP_THREADS;

// Makes this thread's stores to shared memory visible to wgmma and to TMA.
FAB_DEVICE void publish_to_async_units()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Lives in shared memory. Every thread arrives for itself: one lane arriving for its warp is no
// faster, and racecheck cannot follow it.
class Barrier
{
  public:
    FAB_DEVICE void init(int arrivals)
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    }

    FAB_DEVICE void arrive()
    {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
    }

    // An arrival that also holds the phase open until TMA has delivered `bytes`.
    FAB_DEVICE void arrive_expecting(int bytes)
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                     "r"(bytes)
                     : "memory");
    }

    // These two are for this barrier's twin in a block of the cluster.
    FAB_DEVICE void arrive_in(int rank, int arrivals)
    {
        asm volatile(
            "mbarrier.arrive.shared::cluster.b64 _, [%0], %1;" ::"r"(address_in(rank, address())),
            "r"(arrivals)
            : "memory");
    }

    FAB_DEVICE void arrive_expecting_in(int rank, int bytes)
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(
                         address_in(rank, address())),
                     "r"(bytes)
                     : "memory");
    }

    // Arrives once this thread's cp.async copies so far have landed.
    FAB_DEVICE void arrive_after_copies()
    {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                     : "memory");
    }

    // Waits for the end of phase number `phase`, the current one or the one before.
    FAB_DEVICE void wait(unsigned phase)
    {
        asm volatile("{ .reg .pred over; again:"
                     "  mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
                     "  @!over bra again; }" ::"r"(address()),
                     "r"(phase % 2)
                     : "memory");
    }

    FAB_DEVICE uint32_t address() const { return uint32_t(__cvta_generic_to_shared(&state)); }

  private:
    uint64_t state;
};

// Tells readers that item n, in buffer n % DEPTH, is there. Items are counted over the whole life
// of the block, so a pipeline never drains between tiles.
template <int DEPTH>
struct Signal {
    Barrier barriers[DEPTH];

    static FAB_DEVICE int buffer(unsigned n) { return n % DEPTH; }

    FAB_DEVICE void init(int arrivals)
    {
        for (Barrier &barrier : barriers)
            barrier.init(arrivals);
    }

    FAB_DEVICE Barrier &operator[](unsigned n) { return barriers[buffer(n)]; }
    FAB_DEVICE void wait(unsigned n) { (*this)[n].wait(n / DEPTH); }
};

// DEPTH buffers that some threads fill and others read. Several BLOCKS each have a copy: the
// leading one fills them all, and its `readers` count those of the others too.
template <int DEPTH, int BLOCKS = 1>
class Ring
{
  public:
    static FAB_DEVICE int buffer(unsigned n) { return n % DEPTH; }

    FAB_DEVICE void init(int readers, int writers = 1)
    {
        filled.init(writers);
        emptied.init(readers);
    }

    // Waits until item n's buffer is free, and returns the barrier that announces it.
    FAB_DEVICE Barrier &acquire(unsigned n)
    {
        emptied[n].wait(n / DEPTH + 1); // a new barrier counts as past phase -1
        return filled[n];
    }

    FAB_DEVICE void publish(unsigned n) { filled[n].arrive(); }
    FAB_DEVICE void wait(unsigned n) { filled.wait(n); }

    FAB_DEVICE void release(unsigned n)
    {
        if constexpr (BLOCKS > 1)
            emptied[n].arrive_in(LEADING_BLOCK, 1);
        else
            emptied[n].arrive();
    }

    // The whole warp must call. Between blocks, that saves 31 messages.
    FAB_DEVICE void release_together(unsigned n)
    {
        if constexpr (BLOCKS == 1)
            return release(n);
        __syncwarp();
        if (lane_id() == 0)
            emptied[n].arrive_in(LEADING_BLOCK, FAB_WARP);
    }

    // Waits for item n, and for item m of another ring, in the time of one.
    FAB_DEVICE void wait(unsigned n, Ring &other, unsigned m)
    {
        asm volatile("{ .reg .pred over, too; again:"
                     "  mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
                     "  mbarrier.try_wait.parity.shared::cta.b64 too, [%2], %3;"
                     "  and.pred over, over, too; @!over bra again; }" ::"r"(filled[n].address()),
                     "r"(n / DEPTH % 2), "r"(other.filled[m].address()), "r"(m / DEPTH % 2)
                     : "memory");
    }

  private:
    Signal<DEPTH> filled, emptied;
};

struct Nothing {
    FAB_DEVICE void operator()() const {}
};

// The first two producer warps have a role each, and the others call pair(0) and pair(1).
//
// Before 12.4, ptxas overlooks `setmaxnreg` in first() if these branches become a switch, or if
// that is not the first of them. With 12.4, the form that avoids it makes the backward kernels
// spill.
template <class First, class Second, class Pair>
FAB_DEVICE void take_role(int warp, First first, Second second, Pair pair)
{
    if (warp == 0)
        first();
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
    else if (warp == 1)
        second();
    else
        pair(warp - 2);
#else
    else if (warp & 2)
        pair(warp & 1);
    else
        second();
#endif
}

// Runs a block: thread 0 calls setup(), then `lanes` of each warp of the first warpgroup call
// produce(warp, even lengths), and the next warpgroups take its registers and call
// consume(warpgroup, warp). In a kernel that WIDENS, a last one calls widen(). It gives up its
// registers with the same instruction as the first, since ptxas before 12.4 heeds only one.
template <int PRODUCER_REGISTERS, class Setup, class Produce, class Consume, class Widen = Nothing>
FAB_DEVICE void specialise(const fab_args &a, Setup setup, Produce produce, Consume consume,
                           int lanes = 1, Widen widen = {})
{
    constexpr int AT_LAUNCH = 65536 / THREADS / 8 * 8;
    constexpr int FREED = (AT_LAUNCH - PRODUCER_REGISTERS) * (WIDENS ? 2 : 1);
    constexpr int CONSUMER_REGISTERS = (AT_LAUNCH + FREED / CONSUMERS) / 8 * 8;
    if (threadIdx.x == 0) {
        setup();
        publish_to_async_units();
    }
    sync_cluster();
    const bool even = await_schedule<THREADS - WARPGROUP_THREADS>(a);
    const unsigned warp = warp_id();
    const bool widens = WIDENS && warp >= WARPGROUP_WARPS + WARPS;
    if (warp < WARPGROUP_WARPS || widens) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
        if (widens)
            widen();
        else if (lane_id() < lanes)
            produce(warp, even);
        if constexpr (has(FABATTN_FEATURE_PAGED))
            asm volatile("cp.async.wait_all;" ::: "memory");
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
        const unsigned own = warp_id(); // anew, or ptxas may spill it
        consume(own / WARPGROUP_WARPS - 1, own % WARPGROUP_WARPS);
    }
    if constexpr (CLUSTER > 1)
        sync_cluster(); // a block's shared memory must outlast what the other sends to it
}

} // namespace fab
