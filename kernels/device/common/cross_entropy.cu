// Cross-entropy, either way. Forward, a block takes a row: each thread keeps an online softmax of
// its share, and the block merges them. Backward, a block takes a span of a row. Both only wait for
// memory, so each thread has several 16-byte loads in flight. A sum or mean of the rows' losses is
// a second launch, of one block.
//
// The logits' type is chosen at run time, whatever dtype this unit is compiled in.
#include "abi/loss.h"
#include "element.cuh"

using namespace fab;

namespace
{

constexpr int IN_FLIGHT = 4;

struct Fp16 {
    uint16_t bits;
    FAB_DEVICE float get() const
    {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
    FAB_DEVICE void set(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
};

struct Bf16 {
    uint16_t bits;
    FAB_DEVICE float get() const { return __uint_as_float(uint32_t(bits) << 16); }
    // In integers, which Turing can do too.
    FAB_DEVICE void set(float x)
    {
        const uint32_t word = __float_as_uint(x);
        bits = x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
};

struct Fp32 {
    float value;
    FAB_DEVICE float get() const { return value; }
    FAB_DEVICE void set(float x) { value = x; }
};

// Neighbouring logits that are moved as one.
template <class T, int N>
struct alignas(sizeof(T) * N) Run {
    static constexpr int LENGTH = N;
    T x[N];
};

// Calls visit(class, run) for this thread's share of the classes from `first` to `end`. Runs are 16
// bytes long where `row` is aligned for that, and `other` at the same place.
template <class T, class Visit>
FAB_DEVICE void for_each_run(const T *row, const T *other, int first, int end, Visit visit)
{
    using Wide = Run<T, 16 / sizeof(T)>;
    constexpr int N = Wide::LENGTH, STEP = THREADS * N;
    const uintptr_t address = uintptr_t(row + first);
    const int head = (uintptr_t(other + first) - address) % 16
                         ? end - first
                         : min(int(-address % 16 / sizeof(T)), end - first);
    const int body = (end - first - head) / N * N, body_end = first + head + body;

#pragma unroll 1
    for (int c = first + head + threadIdx.x * N; c < body_end; c += IN_FLIGHT * STEP) {
        uint4 words[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (c + i * STEP < body_end)
                words[i] = __ldcs(reinterpret_cast<const uint4 *>(row + c + i * STEP));
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            Wide run;
            memcpy(&run, &words[i], sizeof run);
            if (c + i * STEP < body_end)
                visit(c + i * STEP, run);
        }
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < end - first - body; i += THREADS) {
        const int c = first + i + (i < head ? 0 : body);
        visit(c, Run<T, 1>{{row[c]}});
    }
}

// Of some of a row's scaled logits. `exps` is the sum of exp(x - largest).
struct Sums {
    float largest = -INF, exps = 0, total = 0;

    FAB_DEVICE float weight(float x) const
    {
        return fast_exp2((x - (largest == -INF ? 0 : largest)) * LOG2_E);
    }

    FAB_DEVICE void raise(float x)
    {
        const float before = largest;
        largest = fmaxf(largest, x);
        exps *= weight(before);
    }

    // Over the warp.
    FAB_DEVICE void merge()
    {
        float most = largest;
        for (int lanes = FAB_WARP / 2; lanes > 0; lanes /= 2)
            most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, lanes));
        raise(most);
        for (int lanes = FAB_WARP / 2; lanes > 0; lanes /= 2) {
            exps += __shfl_xor_sync(ALL_LANES, exps, lanes);
            total += __shfl_xor_sync(ALL_LANES, total, lanes);
        }
    }
};

template <class T>
FAB_DEVICE Sums sum_share(const fabattn_loss_params &p, const T *logits)
{
    Sums sums;
    for_each_run(logits, logits, 0, p.classes, [&](int, auto run) {
        float x[run.LENGTH], most = -INF;
#pragma unroll
        for (int i = 0; i < run.LENGTH; i++) {
            x[i] = __fmul_rn(run.x[i].get(),
                             p.logit_scale); // unfused, so the largest less itself is 0
            most = fmaxf(most, x[i]);
        }
        sums.raise(most);
#pragma unroll
        for (int i = 0; i < run.LENGTH; i++) {
            sums.exps += sums.weight(x[i]);
            sums.total += x[i];
        }
    });
    return sums;
}

// Of Sums or Totals, which start as those of nothing.
template <class Summary>
FAB_DEVICE Summary merge_block(Summary mine)
{
    __shared__ alignas(Summary) char room[WARPS * sizeof(Summary)];
    Summary *const of_warp = reinterpret_cast<Summary *>(room);
    mine.merge();
    if (lane_id() == 0)
        of_warp[threadIdx.x / FAB_WARP] = mine;
    __syncthreads();
    mine = lane_id() < WARPS ? of_warp[lane_id()] : Summary{};
    mine.merge();
    return mine;
}

struct Row {
    int64_t index;
    bool ignored;
    int label; // among this shard's classes, or -1

    FAB_DEVICE Row(const fabattn_loss_params &p, int64_t index) : index(index)
    {
        const int64_t given = p.labels[index];
        ignored = given == p.ignore_index || given < 0 || given >= p.total_classes;
        label = given >= p.first_class && given < p.first_class + p.classes
                    ? int(given - p.first_class)
                    : -1;
    }

    template <class T>
    FAB_DEVICE T *of(const void *tensor, int64_t stride) const
    {
        return static_cast<T *>(const_cast<void *>(tensor)) + index * stride;
    }
};

template <class T>
FAB_DEVICE void forward(const fabattn_loss_params &p, const Row &row)
{
    const T *logits = row.of<T>(p.logits, p.logits_stride);
    const bool whole = p.total_classes == p.classes;
    float lse = 0, target = 0;
    if (!row.ignored && !p.lse_given) {
        const Sums sums = merge_block(sum_share(p, logits));
        lse = sums.largest + logf(sums.exps);
        if (p.label_smoothing > 0) // a logit may be -infinity
            target = p.label_smoothing * sums.total / float(p.total_classes);
    }
    if (threadIdx.x != 0)
        return;
    if (!p.lse_given)
        p.lse[row.index] = lse;
    else if (!row.ignored)
        lse = p.lse[row.index];
    if (!row.ignored && row.label >= 0)
        target += (1 - p.label_smoothing) * __fmul_rn(logits[row.label].get(), p.logit_scale);
    const float z_loss = p.lse_square_scale * lse * lse;
    p.losses[row.index] = whole ? lse - target + z_loss : -target;
    if (whole && p.z_losses)
        p.z_losses[row.index] = z_loss;
}

template <class T>
FAB_DEVICE void backward(const fabattn_loss_params &p, const Row &row, int first)
{
    const T *logits = row.of<T>(p.logits, p.logits_stride);
    T *dlogits = row.of<T>(p.dlogits, p.dlogits_stride);
    const int end = min(first + FAB_LOSS_SPAN, p.classes);
    if (row.ignored) {
        for (int c = first + threadIdx.x; c < end; c += THREADS)
            dlogits[c] = T{};
        return;
    }
    const float dloss = p.reduction ? *p.dlosses / *p.divisor : p.dlosses[row.index];
    const float lse = p.lse[row.index], gain = dloss * p.logit_scale;
    const float with_z_loss = 1 + 2 * p.lse_square_scale * lse;
    const float share = p.label_smoothing / float(p.total_classes);
    const float labels_share = share + (1 - p.label_smoothing);
    for_each_run(logits, dlogits, first, end, [&](int c, auto run) {
#pragma unroll
        for (int i = 0; i < run.LENGTH; i++) {
            const float x = __fmul_rn(run.x[i].get(), p.logit_scale);
            const float probability = fast_exp2((x - lse) * LOG2_E);
            run.x[i].set(gain *
                         (with_z_loss * probability - (row.label - c == i ? labels_share : share)));
        }
        *reinterpret_cast<decltype(run) *>(dlogits + c) = run;
    });
}

template <class T>
FAB_DEVICE void run(const fab_loss_args &a)
{
    if (a.spans == 0)
        forward<T>(a.p, Row(a.p, blockIdx.x));
    else
        backward<T>(a.p, Row(a.p, blockIdx.x / a.spans), blockIdx.x % a.spans * FAB_LOSS_SPAN);
}

// Of some rows. In fp32, a thread's sum of thousands of like terms would drift.
struct Totals {
    double loss, z_loss;
    int counted; // labels that are not ignore_index

    // Over the warp.
    FAB_DEVICE void merge()
    {
        for (int lanes = FAB_WARP / 2; lanes > 0; lanes /= 2) {
            loss += __shfl_xor_sync(ALL_LANES, loss, lanes);
            z_loss += __shfl_xor_sync(ALL_LANES, z_loss, lanes);
            counted += __shfl_xor_sync(ALL_LANES, counted, lanes);
        }
    }
};

FAB_DEVICE void reduce(const fabattn_loss_params &p)
{
    Totals totals = {};
#pragma unroll IN_FLIGHT
    for (int64_t row = threadIdx.x; row < p.rows; row += THREADS) {
        totals.loss += p.losses[row];
        totals.z_loss += p.z_loss ? p.z_losses[row] : 0;
        totals.counted += p.labels[row] != p.ignore_index;
    }
    totals = merge_block(totals);
    if (threadIdx.x != 0)
        return;
    const float divisor = p.reduction == FABATTN_REDUCE_MEAN ? float(totals.counted) : 1;
    *p.divisor = divisor;
    *p.loss = float(totals.loss) / divisor;
    if (p.z_loss)
        *p.z_loss = float(totals.z_loss) / divisor;
}

} // namespace

FAB_KERNEL(const __grid_constant__ fab_loss_args a)
{
    if (a.reduces)
        reduce(a.p);
    else if (a.p.dtype == FABATTN_LOGITS_FP16)
        run<Fp16>(a);
    else if (a.p.dtype == FABATTN_LOGITS_BF16)
        run<Bf16>(a);
    else
        run<Fp32>(a);
}
