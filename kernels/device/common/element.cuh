// The 16-bit type that this unit computes in, named by -DFAB_DTYPE, and scalar maths.
// It is all inline PTX: CUDA's fp16 and bf16 headers would double a small unit's compile time.
//
// An FP8 unit moves its inputs as elements of two e4m3 each. It multiplies P and V in fp16, which
// holds every e4m3, and its results are bf16.
#pragma once

#include "variant.cuh"

#define FAB_PTX_TYPE_fp16 "f16"
#define FAB_PTX_TYPE_bf16 "bf16"
#define FAB_PTX_TYPE_fp8 "f16"
#define FAB_PTX_TYPE FAB_PASTE(FAB_PTX_TYPE_, FAB_DTYPE)

namespace fab
{

using element = uint16_t;
using element2 = uint32_t; // the first in the low half

constexpr bool IS_BF16 = FAB_PTX_TYPE[0] == 'b';
constexpr float LOG2_E = 1.4426950408889634f;
constexpr float LN_2 = 0.6931471805599453f;
constexpr float INF = __builtin_huge_valf();
constexpr unsigned ALL_LANES = 0xffffffff;

FAB_DEVICE element2 pack(float first, float second)
{
    element2 pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn." FAB_PTX_TYPE "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#else
    asm("{ .reg .b16 a, b; cvt.rn." FAB_PTX_TYPE ".f32 a, %1; cvt.rn." FAB_PTX_TYPE ".f32 b, %2;"
        "  mov.b32 %0, {a, b}; }"
        : "=r"(pair)
        : "f"(first), "f"(second));
#endif
    return pair;
}

FAB_DEVICE element2 pack_result(float first, float second)
{
    element2 pair;
    if constexpr (IS_FP8)
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else
        pair = pack(first, second);
    return pair;
}

FAB_DEVICE float2 unpack(element2 pair)
{
    if constexpr (IS_BF16)
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    float2 x;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(x.x), "=f"(x.y)
        : "r"(pair));
    return x;
}

FAB_DEVICE element narrow(float x)
{
    return element(pack(x, 0));
}

FAB_DEVICE float widen(element x)
{
    return unpack(x).x;
}

// The dot product of two runs of eight elements.
FAB_DEVICE float dot8(const element *a, const element *b)
{
    const uint4 x = *reinterpret_cast<const uint4 *>(a), y = *reinterpret_cast<const uint4 *>(b);
    const auto dot2 = [](element2 u, element2 v) {
        return unpack(u).x * unpack(v).x + unpack(u).y * unpack(v).y;
    };
    return dot2(x.x, y.x) + dot2(x.y, y.y) + dot2(x.z, y.z) + dot2(x.w, y.w);
}

FAB_DEVICE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

FAB_DEVICE float fast_tanh(float x)
{
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

// For a >= 0.
FAB_DEVICE constexpr int ceil_div(int a, int b)
{
    return int(unsigned(a + b - 1) / unsigned(b));
}

// For n >= 0.
FAB_DEVICE int divide(int n, fab_divisor d)
{
    return int((__umulhi(n, d.magic) + n) >> d.shift);
}

FAB_DEVICE int clamp(int x, int least, int most)
{
    return min(max(x, least), most);
}

FAB_DEVICE int lane_id()
{
    return threadIdx.x % FAB_WARP;
}

// The shuffle tells the compiler that the warp agrees, so what follows can use uniform registers.
FAB_DEVICE int warp_id()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / FAB_WARP, 0);
}

// Hides where a pointer came from, so that the compiler keeps it and adds constants to it, and does
// not work out each address anew or hoist them all into registers.
template <class T>
FAB_DEVICE T *opaque(T *pointer)
{
    asm("" : "+l"(pointer));
    return pointer;
}

// Keeps what is worked out from `x` where it stands, and not in registers all through a loop.
template <class Integer>
FAB_DEVICE Integer unhoisted(Integer x)
{
    asm volatile("" : "+r"(x));
    return x;
}

FAB_DEVICE element *row_of(const fabattn_tensor &t, int batch, int row, int head)
{
    return static_cast<element *>(t.data) + batch * t.batch_stride + row * t.row_stride +
           head * t.head_stride;
}

} // namespace fab
