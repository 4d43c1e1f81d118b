// From e4m3 to fp16. FP8 products need V transposed, round P to three bits, and keep too few bits
// in their sums for a long context. So P V is an fp16 product.
#pragma once

#include "element.cuh"

namespace fab
{

// Eight values.
FAB_DEVICE uint4 widen_e4m3(uint32_t first, uint32_t second)
{
    uint4 x = {};
#if __CUDA_ARCH__ >= 900 // no other GPU is given FP8
    asm("{ .reg .b16 a, b, c, d; mov.b32 {a, b}, %4; mov.b32 {c, d}, %5;"
        "  cvt.rn.f16x2.e4m3x2 %0, a; cvt.rn.f16x2.e4m3x2 %1, b;"
        "  cvt.rn.f16x2.e4m3x2 %2, c; cvt.rn.f16x2.e4m3x2 %3, d; }"
        : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
        : "r"(first), "r"(second));
#endif
    return x;
}

} // namespace fab
