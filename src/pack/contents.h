/* What goes into a bundle. See docs/bundle.md. */
#ifndef PACK_CONTENTS_H
#define PACK_CONTENTS_H

#include "build/outputs.h"
#include "format/checksums.h"
#include "python/wheel.h"
#include "python/wheel_install.h"

struct contents {
    struct arena *arena;
    const struct manifest *manifest;
    struct lock lock;
    struct outputs outputs;
    const char *data_dir;
    const char *root; /* in the work folder: where the bundle is put together */
    /* The manifest as it came out, with the SMs compiled and what the lock adds to "kernels". */
    struct manifest built;
    struct wheels attention_wheels;
    /* Those and then the rest that this manifest built, as against locked ones; their paths are
     * under `root`. */
    struct wheel_files own_wheels;
    const char *sign_key; /* NULL leaves it unsigned */
    struct sums known;    /* files under `root` that need not be hashed again */

    /* contents_assemble sets these. */
    struct step environment; /* its `dir` is NULL if there is none */
    struct sums sums;
    struct digest identity; /* of SHA256SUMS and its signature, and so of the whole */
    int64_t mtime;          /* of every file in an image */
};

/* Reads what compile left. The caller holds the work folder's lock. */
bool contents_load(struct arena *arena, const struct manifest *manifest, struct contents *out,
                   struct error *err);

void contents_know(struct contents *contents, const char *path, const struct digest *sha256);
/* rsync takes a file of the same size and date for unchanged, so dates follow from hashes. */
int64_t contents_date(const struct digest *sha256);

bool contents_is_for_windows(const struct manifest *manifest);
/* Where the bundle has the program and the library, from its root. */
char *contents_program(struct arena *arena, const struct contents *contents);
char *contents_library(struct arena *arena, const struct contents *contents);

/* Whether the bundle carries an interpreter with the packages installed. */
bool contents_has_environment(const struct manifest *manifest);

/* Fills `root` with the wheels and the Python environment, or with the whole bundle. */
bool contents_assemble_python(struct contents *contents, struct error *err);
bool contents_assemble(struct contents *contents, struct error *err);
/* Empties `root` but for the installed environment and the models, which the next pack can use
 * again. */
bool contents_clear(const struct contents *contents, struct error *err);

/* Holds the binaries under `root` against the target. */
bool contents_audit(const struct contents *contents, struct error *err);

/* bundle.json. */
char *contents_describe(struct arena *arena, const struct contents *contents);
/* sbom.cdx.json, which has the hashes of the binaries already under `root`. */
bool contents_sbom(struct arena *arena, const struct contents *contents, char **out,
                   struct error *err);

/* Writes activate and modulefiles/, once the folders that they name are under the root. */
bool activation_add(struct arena *arena, const struct contents *contents, struct error *err);

/* The script that starts the programs of python/bin, once python/ is there. */
bool activation_launcher(struct arena *arena, const struct contents *contents, char **text,
                         struct error *err);
/* One `line` for each search path that the bundle adds to. In it, {name} becomes the variable and
 * {folders} its new folders, each after `root_text`. They hold no character that needs quoting. */
char *activation_lines(struct arena *arena, const struct contents *contents, const char *line,
                       const char *root_text);

/* Each needs the manifest's own wheels under the root. The environment is python/, a step, and the
 * programs in bin/ that start it. A wheelhouse is every wheel, a requirements file with their
 * hashes, and a script that installs them. */
bool environment_add(struct arena *arena, struct contents *contents, struct error *err);
bool wheelhouse_add(struct arena *arena, const struct contents *contents, struct error *err);

/* models/, with the manifest's repositories from the Hugging Face Hub. */
#define MODELS_FOLDER "models"
bool models_add(struct arena *arena, struct contents *contents, struct error *err);

/* An Apptainer or Singularity image. Writing one needs neither, and no network.
 * The image holds the bundle as /opt/NAME, activated, and around it this machine's glibc and shell.
 * A failure may leave a partial file. */
bool sif_write(const struct contents *contents, const char *path, struct error *err);

/* Fills `root` with the least that a bundle needs of a system, taken from this machine. */
bool sif_base_system(struct arena *arena, const struct manifest *manifest, const char *root,
                     struct error *err);

#endif
