#include "python/cuda_parts.h"

#include "archive/tree.h"
#include "core/path.h"
#include "store/prefix.h"

#include <string.h>

#define TARGET "targets/" HOST_CPU "-linux"

/* Libraries for writing compilers, and what only conda reads. */
static const char *const surplus[] = {"targets", "etc", "nvvm/lib64", "lib/cmake", "lib/pkgconfig"};

/* Each script, and what it runs from its own folder. nvcc looks for gcc beside itself first. */
static const char *const scripts[][2] = {
    {"bin/nvcc", "../cuda/bin/nvcc"},
    {"cuda/bin/gcc", "../../bin/" CONDA_TRIPLET "-gcc"},
    {"cuda/bin/g++", "../../bin/" CONDA_TRIPLET "-g++"},
};

struct artifacts cuda_parts_wanted(struct arena *arena, const struct manifest *manifest,
                                   const struct lock *lock)
{
    struct artifacts wanted = {0};
    vec_each (package, &lock->toolchain)
        if (manifest->python.nvcc &&
            (package->source == SOURCE_NVIDIA || str_starts(package->name, "cuda-")))
            vec_push(arena, &wanted, *package);
    return wanted;
}

/* conda-forge keeps headers and libraries under targets/, where few builds look. */
bool cuda_parts_install(struct arena *arena, const struct artifacts *packages, const char *prefix,
                        struct error *err)
{
    const char *home = path_join(arena, prefix, "cuda");
    struct store store;
    bool ok =
        store_open(arena, &store, err) &&
        prefix_unpack(&store, packages, home, "/nonexistent", err) &&
        tree_merge(path_join(arena, home, TARGET, "include"), path_join(arena, home, "include"),
                   err) &&
        tree_merge(path_join(arena, home, TARGET, "lib"), path_join(arena, home, "lib"), err) &&
        tree_merge(path_join(arena, home, "share"), path_join(arena, prefix, "share"), err);
    for (size_t i = 0; ok && i < ARRAY_LEN(surplus); i++)
        ok = file_remove_tree(path_join(arena, home, surplus[i]), err);
    for (size_t i = 0; ok && i < ARRAY_LEN(scripts); i++) {
        const char *text =
            str_format(arena, "#!/bin/sh\nexec \"${0%%/*}/%s\" \"$@\"\n", scripts[i][1]);
        ok = file_write(path_join(arena, prefix, scripts[i][0]), text, strlen(text), 0777, err);
    }
    return ok;
}
