/* fabuild.lock: the exact files that a manifest's pins resolved to. It names a package by channel,
 * file name and hash, never by host, so that it can move between sites. */
#ifndef PROJECT_LOCK_H
#define PROJECT_LOCK_H

#include "project/manifest.h"

/* A lock has the oldest format that can hold it. */
enum { LOCK_FIRST_FORMAT = 1, LOCK_FORMAT = 2 };

/* The packages that a toolchain is asked for by. */
#define CONDA_NVCC "cuda-nvcc-impl"
#define NVIDIA_NVCC "cuda_nvcc"
#define CONDA_GCC "gxx_impl_" CONDA_SUBDIR
#define CONDA_PYTHON "python"

/* In the order in which they resolve. store/sources has a module for each. */
enum source_kind { SOURCE_NVIDIA, SOURCE_CONDA, SOURCE_PYPI, SOURCE_URL, SOURCE_HUB, SOURCE_COUNT };

/* A file that a lock names: a package of conda-forge or NVIDIA, a wheel, a source package, or one
 * of the manifest's sources. */
struct artifact {
    const char *name, *version; /* for Python, in normal form: "typing-extensions", "2.6.0+cu126" */
    const char *channel, *subdir; /* "conda-forge", "linux-64"; NULL for Python and URLs */
    const char *file;             /* "zstd-1.5.7-h1_7.conda" */
    const char *license;          /* as the package states it; "" if it does not */
    uint64_t size;                /* 0 if unknown */
    struct digest sha256;
    enum source_kind source;
    const struct artifacts *set; /* from lock_list_files: those it was solved with */
    struct strvec depends;       /* of a conda package that has just been solved for; not saved */

    /* Where a source package is, if it is no file on an index. */
    const char *folder; /* from the manifest's. It is not in the store: see project_folder_digest */
    struct git_origin {
        const char *url, *commit;       /* the URL has no password */
        const char *ref, *subdirectory; /* NULL if not asked for */
    } git;
};

struct artifacts VEC(struct artifact);

struct lock_sdist {
    struct artifact dist;
    /* Wheels for its build alone. They go on the path before the environment's own wheels, and
     * leave out those that serve as they are. */
    struct artifacts build;
};

struct lock_sdists VEC(struct lock_sdist);

/* Each list is sorted by name. The wheels of the attention recipe are in none of them. */
struct lock_python {
    const char *version;          /* the manifest's; NULL if there is no Python environment */
    struct digest request;        /* of everything that was asked of the solvers */
    struct artifacts interpreter; /* python, pip and the conda packages, and what they need */
    struct strvec conda;          /* the conda packages, as they were asked for */
    struct strvec conda_wheels;   /* what they need and only a wheel may supply, such as torch */
    struct artifacts compiler;    /* what python.compiler adds to those: GCC and a sysroot */
    struct artifacts tools;       /* to read a project: see store/tools.h */
    struct artifacts wheels;
    struct lock_sdists sdists; /* each Python recipe's package, and those that have no wheel */
    struct strvec interfaces;  /* the added ones that some requirement, direct or not, is met by */
};

struct lock_model {
    struct model asked;
    const char *commit;
    /* Each has the repository as its name, the commit as its version, the type as its subdir, and
     * its path as its file. */
    struct artifacts files;
};

struct lock_models VEC(struct lock_model);

struct lock_hub {
    struct model_list asked; /* the manifest's; not in a lock that was loaded */
    struct artifacts client; /* huggingface_hub and a Python for it */
    struct lock_models models;
};

struct lock {
    /* What was asked of the solver. The lock is stale once the manifest asks for something else. */
    struct lock_pins {
        const char *from, *cuda, *gcc, *cpu;
        const char *sysroot;   /* the glibc built against: the newest not above target.glibc */
        const char *os, *host; /* the target's system, and the CPU that the toolchain runs on */
    } pins;
    struct artifacts toolchain; /* empty for a system toolchain */
    struct source_list sources; /* the manifest's, without their URLs */
    struct lock_python python;
    struct lock_hub hub;
};

/* Beside the manifest: for a.json, a.fabuild.lock if there is one, and otherwise fabuild.lock. */
char *lock_path(struct arena *arena, const struct manifest *manifest);
char *lock_own_path(struct arena *arena, const struct manifest *manifest);

/* Whether each locked wheel for CUDA runs on the manifest's nodes. */
bool lock_check_target(struct arena *arena, const struct manifest *manifest,
                       const struct lock_python *python, struct error *err);

/* The manifest's lock, for the steps after fetch: fails if it is missing or stale. */
bool lock_require(struct arena *arena, const struct manifest *manifest, struct lock *out,
                  struct error *err);

/* The lock that `manifest` needs, with no packages in it yet. */
struct lock lock_for(const struct manifest *manifest);
bool lock_load(struct arena *arena, const char *path, struct lock *out, struct error *err);
bool lock_save(struct arena *arena, const char *path, const struct lock *lock, struct error *err);

/* Saves the manifest's lock, and gives its path. Another manifest in the folder that would lose its
 * pins keeps them, in a lock of its own. */
bool lock_replace(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  const char **path, struct error *err);

/* The manifest's conda packages, as a lock has them. */
struct strvec lock_conda_specs(struct arena *arena, const struct manifest *manifest);

/* The wheels and source packages of the environment. */
struct artifacts lock_list_dists(struct arena *arena, const struct lock_python *python);

/* Each file once. */
struct artifacts lock_list_files(struct arena *arena, const struct lock *lock);

/* The one of that name, or NULL. lock_find looks in the toolchain. */
const struct artifact *artifact_named(const struct artifacts *list, const char *name);
const struct artifact *lock_find(const struct lock *lock, const char *name);
/* In bytes, or 0 if that of one is not known. */
uint64_t artifacts_size(const struct artifacts *list);
void artifacts_sort(struct artifacts *list);
/* For a step's key: adds the hash of each. */
void artifacts_add_hashes(struct arena *arena, struct strvec *inputs, const struct artifacts *list);

/* A sentence on the first difference, or NULL if `have` serves for `want`. */
const char *lock_pins_differ(struct arena *arena, const struct lock *have, const struct lock *want);
const char *lock_python_differs(const struct lock *have, const struct lock *want);
const char *lock_models_differ(const struct lock *have, const struct lock *want);
/* The same, if a wheel or source package in a local folder is no longer the one that is locked. */
const char *lock_local_differs(struct arena *arena, const struct lock *have,
                               const struct manifest *manifest);
/* The same, for the whole lock but for local files. */
const char *lock_differs(struct arena *arena, const struct lock *have, const struct lock *want);

/* What a lock has that serves for that model: its commit and files, its commit, or nothing. */
struct lock_model lock_model_kept(const struct lock *lock, const struct model *asked);

struct value;
bool lock_models_read(struct arena *arena, const struct value *list, struct lock_models *out,
                      struct error *err);
/* Fills in "commit" and "files". */
bool lock_model_read_content(struct arena *arena, const struct value *object, bool may_lack_hashes,
                             struct lock_model *model, struct error *err);
void lock_models_put(struct json_writer *json, const struct lock_models *models);

#endif
