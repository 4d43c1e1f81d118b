/* The toolchain's nvcc, for code that is compiled on the node: PREFIX/cuda, a CUDA_HOME. */
#ifndef PYTHON_CUDA_PARTS_H
#define PYTHON_CUDA_PARTS_H

#include "project/lock.h"

/* None unless the manifest asks for it. */
struct artifacts cuda_parts_wanted(struct arena *arena, const struct manifest *manifest,
                                   const struct lock *lock);

/* Beside the interpreter and GCC, which are in `prefix` already. */
bool cuda_parts_install(struct arena *arena, const struct artifacts *packages, const char *prefix,
                        struct error *err);

#endif
