#include "pack/contents.h"

#include "archive/archive_writer.h"
#include "core/path.h"
#include "target/platform.h"

#include <stdlib.h>

static void note_wheel(struct arena *arena, struct contents *contents, const char *name)
{
    vec_push(arena, &contents->own_wheels,
             (struct wheel_file){name, .path = path_join(arena, contents->root, "wheels", name)});
}

bool contents_load(struct arena *arena, const struct manifest *manifest, struct contents *out,
                   struct error *err)
{
    *out = (struct contents){arena, .manifest = manifest,
                             .root = work_path(arena, manifest, "bundle")};
    if (!lock_require(arena, manifest, &out->lock, err) ||
        !path_data_dir(arena, &out->data_dir, err) ||
        !outputs_load(arena, manifest, &out->lock, &out->outputs, err))
        return false;
    out->built = *manifest;
    out->built.target.sm = out->outputs.sm;
    if (!lock_check_target(arena, &out->built, &out->lock.python, err))
        return false;
    if (out->outputs.library) {
        wheels_follow_lock(arena, &out->built, &out->lock.python);
        out->attention_wheels = wheels_for(arena, &out->built, out->data_dir, out->outputs.library);
    }
    vec_each (wheel, &out->attention_wheels)
        note_wheel(arena, out, wheel_file_name(arena, wheel));
    vec_each (built, &out->outputs.built)
        if (built->kind == BUILT_WHEEL)
            note_wheel(arena, out, path_base(built->path));
    return true;
}

void contents_know(struct contents *contents, const char *path, const struct digest *sha256)
{
    vec_push(contents->arena, &contents->known,
             (struct sums_entry){str_dup(contents->arena, path), *sha256});
}

/* Some even second, as a zip has no others, in the 17 years from ARCHIVE_MTIME. */
int64_t contents_date(const struct digest *sha256)
{
    SCRATCH(scratch);
    return ARCHIVE_MTIME + 2 * strtol(str_ndup(scratch, sha256->hex, 7), NULL, 16);
}

bool contents_has_environment(const struct manifest *manifest)
{
    return manifest->python.version && !manifest->python.wheelhouse;
}

bool contents_is_for_windows(const struct manifest *manifest)
{
    return str_eq(manifest->target.os, OS_WINDOWS);
}

char *contents_program(struct arena *arena, const struct contents *contents)
{
    return path_join(arena, "bin", path_base(contents->outputs.program));
}

/* Windows looks for a DLL beside the program, and on PATH. */
char *contents_library(struct arena *arena, const struct contents *contents)
{
    return path_join(arena, contents_is_for_windows(contents->manifest) ? "bin" : "lib",
                     path_base(contents->outputs.library));
}
