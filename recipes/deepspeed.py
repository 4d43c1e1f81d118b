"""Has DeepSpeed build its CPU code for any GPU node, not for the build machine's own CPU."""

import platform

# What GCC and DeepSpeed call the instructions that all such nodes have.
BASELINES = {
    "x86_64": ("-march=haswell", "-D__AVX256__"),
    "aarch64": ("-march=armv8-a", "-D__NEON__"),
}

arch, simd = BASELINES[platform.machine()]
with open("op_builder/builder.py", "a") as builder:
    builder.write(f"\nOpBuilder.cpu_arch = lambda self: {arch!r}\n")
    builder.write(f"OpBuilder.simd_width = lambda self: {simd!r}\n")
