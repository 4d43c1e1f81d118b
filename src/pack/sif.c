/* The Singularity Image Format, version 1: a header, a table of descriptors, and the objects that
 * they point at. Ours has one object, a SquashFS root. All numbers are little-endian. */
#include "archive/archive_writer.h"
#include "archive/squashfs.h"
#include "core/file.h"
#include "core/path.h"
#include "pack/contents.h"

#include <string.h>

/* Where --nv mounts the node's libcuda. */
#define DRIVER_FOLDER "/.singularity.d/libs"

/* Spare descriptors leave room for `apptainer sign`. */
enum { DESCRIPTORS = 48, DESCRIPTORS_AT = 4096, DATA_AT = 32768 };
enum { DATA_PARTITION = 0x4004, FS_SQUASH = 1, PART_PRIMARY_SYSTEM = 2 };
static const uint32_t FIRST_GROUP = 0xf0000001;

struct __attribute__((packed)) sif_header {
    char launch[32], magic[10], version[3], cpu[3];
    uint8_t id[16];
    int64_t created, modified;
    int64_t descriptors_free, descriptors, descriptors_at, descriptors_size;
    int64_t data_at, data_size;
};

struct __attribute__((packed)) sif_descriptor {
    int32_t type;
    uint8_t used;
    uint32_t id, group, link;
    int64_t offset, size, padded_size;
    int64_t created, modified, uid, gid;
    char name[128];
    int32_t file_system, role;
    char cpu[3], unused[373];
};

_Static_assert(sizeof(struct sif_header) == 128 && sizeof(struct sif_descriptor) == 585,
               "the sizes that the format gives");

/* Apptainer reads the first with an interpreter of its own, which could not run activate. */
static bool write_scripts(struct arena *arena, const struct contents *contents, const char *system,
                          struct error *err)
{
    const char *line = "export {name}=\"{folders}${{name}:+:${name}}\"\n";
    const char *variables = str_format(
        arena,
        "export FABUILD_BUNDLE=/opt/%s PATH=/usr/bin:/bin\n"
        "export LD_LIBRARY_PATH=" DRIVER_FOLDER " TRITON_LIBCUDA_PATH=" DRIVER_FOLDER "\n%s",
        contents->manifest->name, activation_lines(arena, contents, line, "$FABUILD_BUNDLE"));
    const char *const scripts[][2] = {
        {"env/90-fabuild.sh", variables},
        {"env/99-base.sh", "# Apptainer applies --env only after a file of this name.\n"},
        {"runscript", "#!/bin/sh\n[ $# -gt 0 ] || set -- fabuild verify\nexec \"$@\"\n"},
    };
    for (size_t i = 0; i < ARRAY_LEN(scripts); i++)
        if (!file_write(path_join(arena, system, ".singularity.d", scripts[i][0]), scripts[i][1],
                        strlen(scripts[i][1]), 0777, err))
            return false;
    return dir_make(str_format(arena, "%s" DRIVER_FOLDER, system), err);
}

static bool write_tables(const char *path, const char *cpu, const struct digest *id,
                         struct error *err)
{
    uint64_t size;
    if (!file_size(path, &size, err))
        return false;
    int64_t data_size = (int64_t)size - DATA_AT;
    struct sif_header header = {
        .launch = "#!/usr/bin/env run-singularity\n",
        .magic = "SIF_MAGIC",
        .version = "01",
        .cpu = {'0', str_eq(cpu, "aarch64") ? '4' : '2'},
        .created = ARCHIVE_MTIME,
        .modified = ARCHIVE_MTIME,
        .descriptors_free = DESCRIPTORS - 1,
        .descriptors = DESCRIPTORS,
        .descriptors_at = DESCRIPTORS_AT,
        .descriptors_size = DESCRIPTORS * sizeof(struct sif_descriptor),
        .data_at = DATA_AT,
        .data_size = data_size,
    };
    memcpy(header.id, id->hex, sizeof header.id);
    struct sif_descriptor root = {
        .type = DATA_PARTITION,
        .used = true,
        .id = 1,
        .group = FIRST_GROUP,
        .offset = DATA_AT,
        .size = data_size,
        .padded_size = data_size,
        .created = ARCHIVE_MTIME,
        .modified = ARCHIVE_MTIME,
        .file_system = FS_SQUASH,
        .role = PART_PRIMARY_SYSTEM,
        .cpu = {header.cpu[0], header.cpu[1]},
    };
    FILE *file = fopen(path, "r+e");
    bool ok = file && fwrite(&header, sizeof header, 1, file) == 1 &&
              fseek(file, DESCRIPTORS_AT, SEEK_SET) == 0 &&
              fwrite(&root, sizeof root, 1, file) == 1;
    return (file && fclose(file) == 0 && ok) || error_errno(err, "cannot write %s", path);
}

/* The bundle may be gigabytes, so it is lent to the image's folder, not copied there. */
static bool write_root(const struct contents *contents, const char *system, const char *place,
                       const char *path, struct error *err)
{
    if (!dir_replace(contents->root, place, err))
        return false;
    struct error later;
    SCRATCH(scratch);
    const char *models = path_join(scratch, "opt", contents->manifest->name, MODELS_FOLDER);
    bool ok = squashfs_write(system, models, path, DATA_AT, contents->mtime, err);
    return dir_replace(place, contents->root, ok ? err : &later) && ok;
}

bool sif_write(const struct contents *contents, const char *path, struct error *err)
{
    const struct manifest *manifest = contents->manifest;
    const char *root = contents->root;
    SCRATCH(scratch);
    const char *system = str_format(scratch, "%s.image", root);
    const char *place = path_join(scratch, system, "opt", manifest->name);
    struct digest id;
    bool ok = sha256_file(path_join(scratch, root, "SHA256SUMS"), &id, err) &&
              file_remove_tree(system, err) && dir_make(place, err) &&
              sif_base_system(scratch, manifest, system, err) &&
              write_scripts(scratch, contents, system, err) &&
              write_root(contents, system, place, path, err) &&
              write_tables(path, manifest->target.cpu, &id, err);
    file_remove_tree(system, IGNORE_ERROR);
    return ok;
}
