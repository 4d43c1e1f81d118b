/* What compile hands to pack. It is copied out of the cache into the manifest's work folder, so
 * that packing needs neither the cache nor the toolchain. */
#ifndef BUILD_OUTPUTS_H
#define BUILD_OUTPUTS_H

#include "build/folder.h"
#include "core/step.h"
#include "project/lock.h"

/* What a recipe, or a source-only requirement, was built into. */
struct built {
    const char *name;
    enum built_kind { BUILT_WHEEL, BUILT_TREE } kind;
    const char *path;    /* the wheel, or the folder that holds bin/, lib/ and the like */
    struct strvec check; /* the recipe's command for verify; may be empty */
    struct digest key;   /* of the step that made it */
};

struct built_list VEC(struct built);

struct outputs {
    const char *library; /* libfabattn.so or fabattn.dll; NULL without the attention recipe */
    const char *program; /* the bundle's bin/fabuild */
    struct built_list built;
    struct VEC(struct folder) folders;      /* the requirements that are the user's own */
    struct sm_list sm;                      /* what was compiled, which --arch may have changed */
    const char *cuda_version, *gcc_version; /* in full */
    struct digest key;
};

/* .fabuild/NAME/`part`, beside the manifest. */
char *work_path(struct arena *arena, const struct manifest *manifest, const char *part);

/* Fills in the two paths, and the key: of the manifest as it was loaded, before any --arch, its
 * lock, its recipes, patches and folders, and fabuild's own sources. */
bool outputs_plan(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  struct outputs *out, struct error *err);

/* The steps, but for their `make`: the one that holds the two files, and a package's. */
struct step outputs_step(struct arena *arena, const struct manifest *manifest, struct digest key);
struct step outputs_package_step(struct arena *arena, const struct manifest *manifest,
                                 struct digest key);
/* Adds what the build of a source package depends on, besides its recipe, the toolchain and the
 * environment (see build/uses.h). */
void outputs_add_build_inputs(struct arena *arena, struct strvec *inputs,
                              const struct lock_python *python, const struct lock_sdist *sdist);

/* Describes them in the folder of outputs_step, and removes the packages of earlier compiles. */
bool outputs_save(struct arena *arena, const struct manifest *manifest,
                  const struct outputs *outputs, const char *dir, struct error *err);
/* Fails unless every one of their steps is current. */
bool outputs_load(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  struct outputs *out, struct error *err);

#endif
