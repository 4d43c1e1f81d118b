// A warpgroup's asynchronous matrix products: 64 rows at a time, 16 to each of its warps.
#pragma once

#include "cluster.cuh"

namespace fab
{

// An operand in shared memory: the rows or columns of a tile from `first`, all along the summed
// dimension. Along a row, `first` must start a panel.
template <Major MAJOR_, class Tile>
struct Operand {
    static constexpr Major MAJOR = MAJOR_;
    static constexpr bool K_MAJOR = MAJOR == Major::K;
    static constexpr int DEPTH = K_MAJOR ? Tile::COLUMNS : Tile::ROWS;
    static_assert(Tile::PANEL_COLUMNS == 64);

    uint32_t start; // in units of 16 bytes

    FAB_DEVICE Operand(Tile tile, unsigned first)
        : start(unhoisted((offset_in_block(tile.base) +
                           (K_MAJOR ? first * Tile::PITCH : first / 64 * Tile::PANEL_BYTES)) /
                          16))
    {
    }

    // The matrix descriptor of the 16 summed entries from k, `further` along the other dimension.
    FAB_DEVICE uint64_t descriptor(int k, int further = 0) const
    {
        constexpr uint32_t PANEL_STRIDE = Tile::PANEL_BYTES / 16 << 16;
        constexpr uint64_t EIGHT_ROW_STRIDE = uint64_t(8 * Tile::PITCH / 16) << 32;
        constexpr uint64_t SWIZZLE_128 = uint64_t(1) << 62;
        const int row = K_MAJOR ? further : k, column = K_MAJOR ? k : further;
        const int bytes = row * Tile::PITCH + column / 64 * Tile::PANEL_BYTES + column % 64 * 2;
        return SWIZZLE_128 | EIGHT_ROW_STRIDE | (start + (PANEL_STRIDE + bytes / 16));
    }
};

template <Major MAJOR, class Tile>
FAB_DEVICE Operand<MAJOR, Tile> operand(Tile tile, int first = 0)
{
    return {tile, unsigned(first)};
}

// The instruction names every accumulator register, so each width is its own asm statement.
template <int COLUMNS>
struct Wgmma;

// clang-format off
#define FAB_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define FAB_NAMES_48 FAB_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define FAB_NAMES_64 FAB_NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define FAB_NAMES_80 FAB_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define FAB_NAMES_96 FAB_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define FAB_NAMES_112 FAB_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define FAB_NAMES_128 FAB_NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define FAB_NAMES_160 FAB_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define FAB_NAMES_176 FAB_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define FAB_NAMES_192 FAB_NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define FAB_NAMES_256 FAB_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108," \
    "%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define FAB_GROUP(g) "+f"(d.x[g][0]), "+f"(d.x[g][1]), "+f"(d.x[g][2]), "+f"(d.x[g][3])
#define FAB_GROUPS(g) FAB_GROUP(g), FAB_GROUP(g + 1), FAB_GROUP(g + 2), FAB_GROUP(g + 3)
#define FAB_SUMS_48 FAB_GROUPS(0), FAB_GROUP(4), FAB_GROUP(5)
#define FAB_SUMS_64 FAB_GROUPS(0), FAB_GROUPS(4)
#define FAB_SUMS_80 FAB_SUMS_64, FAB_GROUP(8), FAB_GROUP(9)
#define FAB_SUMS_96 FAB_SUMS_64, FAB_GROUPS(8)
#define FAB_SUMS_112 FAB_SUMS_96, FAB_GROUP(12), FAB_GROUP(13)
#define FAB_SUMS_128 FAB_SUMS_96, FAB_GROUPS(12)
#define FAB_SUMS_160 FAB_SUMS_128, FAB_GROUPS(16)
#define FAB_SUMS_176 FAB_SUMS_160, FAB_GROUP(20), FAB_GROUP(21)
#define FAB_SUMS_192 FAB_SUMS_160, FAB_GROUPS(20)
#define FAB_SUMS_256 FAB_SUMS_192, FAB_GROUPS(24), FAB_GROUPS(28)

// In an FP8 unit, the products along rows are those of e4m3, two to an element.
#define FAB_ELEMENTS "k16.f32." FAB_PTX_TYPE "." FAB_PTX_TYPE
#define FAB_FP8S "k32.f32.e4m3.e4m3"
#define FAB_WGMMA_ASM(N, ADD, TYPES, TAIL, ...)                                                    \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                                \
                 "  wgmma.mma_async.sync.aligned.m64n" #N TYPES " {" FAB_NAMES_##N "}, " TAIL "; }"\
                 : FAB_SUMS_##N : "r"(add), "l"(b), "n"(int(B_MAJOR)), __VA_ARGS__)

// After the width come the numbers of the operands that follow the accumulators.
#define FAB_WGMMA(N, ADD, B, TURN_B, A0, A1, A2, A3)                                               \
    template <>                                                                                    \
    struct Wgmma<N> {                                                                              \
        template <Major A_MAJOR, Major B_MAJOR>                                                    \
        static FAB_DEVICE void issue(Fragment<N> &d, uint64_t a, uint64_t b, int add)              \
        {                                                                                          \
            if constexpr (IS_FP8 && B_MAJOR == Major::K)                                           \
                FAB_WGMMA_ASM(N, ADD, FAB_FP8S, "%" #A0 ", %" #B ", add, 1, 1", "l"(a));           \
            else                                                                                   \
                FAB_WGMMA_ASM(N, ADD, FAB_ELEMENTS, "%" #A0 ", %" #B ", add, 1, 1, %" #A1 ", %"    \
                              #TURN_B, "l"(a), "n"(int(A_MAJOR)));                                 \
        }                                                                                          \
        template <Major B_MAJOR>                                                                   \
        static FAB_DEVICE void issue(Fragment<N> &d, const element2 (&a)[4], uint64_t b, int add)  \
        {                                                                                          \
            if constexpr (IS_FP8 && B_MAJOR == Major::K)                                           \
                FAB_WGMMA_ASM(N, ADD, FAB_FP8S, "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B   \
                              ", add, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));          \
            else                                                                                   \
                FAB_WGMMA_ASM(N, ADD, FAB_ELEMENTS, "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %"  \
                              #B ", add, 1, 1, %" #TURN_B, "r"(a[0]), "r"(a[1]), "r"(a[2]),        \
                              "r"(a[3]));                                                          \
        }                                                                                          \
    }
// clang-format on

FAB_WGMMA(48, 24, 25, 26, 27, 28, 29, 30);
FAB_WGMMA(64, 32, 33, 34, 35, 36, 37, 38);
FAB_WGMMA(80, 40, 41, 42, 43, 44, 45, 46);
FAB_WGMMA(96, 48, 49, 50, 51, 52, 53, 54);
FAB_WGMMA(112, 56, 57, 58, 59, 60, 61, 62);
FAB_WGMMA(128, 64, 65, 66, 67, 68, 69, 70);
FAB_WGMMA(160, 80, 81, 82, 83, 84, 85, 86);
FAB_WGMMA(176, 88, 89, 90, 91, 92, 93, 94);
FAB_WGMMA(192, 96, 97, 98, 99, 100, 101, 102);
FAB_WGMMA(256, 128, 129, 130, 131, 132, 133, 134);

// The compiler does not know that a product uses registers after its instruction. This keeps
// arithmetic on them from moving across the fence before it or the wait after it.
template <int COLUMNS>
FAB_DEVICE void pin(Fragment<COLUMNS> &f)
{
    f.each([](float &value, int, int) { asm volatile("" : "+f"(value)); });
}

template <int COLUMNS>
FAB_DEVICE void pin(PackedFragment<COLUMNS> &f)
{
    FAB_UNROLL
    for (int i = 0; i < COLUMNS / 4; i++)
        asm volatile("" : "+r"(f.x[i / 4][i % 4]));
}

enum class Into { FRESH, SUM }; // d = a b, or d += a b

template <Into INTO, int COLUMNS>
FAB_DEVICE void pin_target(Fragment<COLUMNS> &d)
{
    if constexpr (INTO == Into::SUM)
        pin(d);
    else // what it held need not be kept until here
        d.each([](float &value, int, int) { asm volatile("" : "=f"(value)); });
}

// Starts a product, as one group for await_products. Both operands are in shared memory, but the
// first columns of the left one may also be `held` in registers.
template <Into INTO, int COLUMNS, class A, class B, int HELD = 0>
FAB_DEVICE void start_product(Fragment<COLUMNS> &d, A a, B b, PackedFragment<HELD> *held = nullptr)
{
    static_assert(A::DEPTH == B::DEPTH);
    pin_target<INTO>(d);
    if constexpr (HELD > 0)
        pin(*held);
    asm volatile("wgmma.fence.sync.aligned;");
    FAB_UNROLL
    for (int k = 0; k < B::DEPTH; k += 16) {
        const int add = INTO == Into::SUM || k > 0;
        if (k >= HELD)
            Wgmma<COLUMNS>::template issue<A::MAJOR, B::MAJOR>(d, a.descriptor(k), b.descriptor(k),
                                                               add);
        else if constexpr (HELD > 0)
            Wgmma<COLUMNS>::template issue<B::MAJOR>(d, held->x[k / 16], b.descriptor(k), add);
    }
    asm volatile("wgmma.commit_group.sync.aligned;");
}

// The same with the left operand in registers. Whether it `adds` may be left until run time.
template <Into INTO, int COLUMNS, class B>
FAB_DEVICE void start_product(Fragment<COLUMNS> &d, PackedFragment<B::DEPTH> &a, B b,
                              bool adds = INTO == Into::SUM)
{
    // An instruction must fit the registers that a thread has at launch.
    constexpr int PIECES = COLUMNS / 2 >= 65536 / THREADS ? 2 : 1, WIDTH = COLUMNS / PIECES;
    pin_target<INTO>(d);
    pin(a);
    asm volatile("wgmma.fence.sync.aligned;");
    FAB_UNROLL
    for (int i = 0; i < B::DEPTH / 16 * PIECES; i++)
        Wgmma<WIDTH>::template issue<B::MAJOR>(
            reinterpret_cast<Fragment<WIDTH> *>(&d)[i % PIECES], a.x[i / PIECES],
            b.descriptor(i / PIECES * 16, i % PIECES * WIDTH), adds || i >= PIECES);
    asm volatile("wgmma.commit_group.sync.aligned;");
}

// Waits for all but the newest PENDING products; `results` are those that this makes readable.
template <int PENDING, class... Results>
FAB_DEVICE void await_products(Results &...results)
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    (pin(results), ...);
}

} // namespace fab
