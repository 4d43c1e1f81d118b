#include "archive/squashfs.h"

#include "archive/extract.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/proc.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool require_tool(const char *name, struct error *err)
{
    SCRATCH(scratch);
    if (proc_find(scratch, name))
        return true;
    error_set(err, "%s is not on PATH", name);
    return error_hint(err, "install squashfs-tools 4.4 or newer; without root: "
                           "micromamba install -c conda-forge squashfs-tools");
}

bool squashfs_can_write(struct error *err)
{
    return require_tool("mksquashfs", err);
}

/* mksquashfs refuses SOURCE_DATE_EPOCH beside the flags that set times. */
static bool run_tool(struct arena *arena, const char *const *argv, struct proc_result *result,
                     struct error *err)
{
    struct proc_spec spec = {
        .argv = argv,
        .env = proc_env_with(arena, (const char *const[]){"SOURCE_DATE_EPOCH", "LC_ALL=C", NULL}),
    };
    return proc_check(arena, &spec, result, err);
}

/* gzip is the one compressor that every cluster's kernel mounts. */
bool squashfs_write(const char *root, const char *stored, const char *path, uint64_t offset,
                    int64_t mtime, struct error *err)
{
    SCRATCH(scratch);
    const char *date = str_format(scratch, "%" PRId64, mtime);
    struct strvec argv = {0};
    strvec_add(scratch, &argv, "mksquashfs", root, path, "-noappend", "-no-progress",
               "-exit-on-error");
    strvec_add(scratch, &argv, "-all-root", "-no-xattrs", "-mkfs-time", date, "-all-time", date);
    strvec_add(scratch, &argv, "-comp", "gzip", "-Xcompression-level", "6", "-mem", "128M");
    strvec_add(scratch, &argv, "-processors", str_format(scratch, "%zu", parallel_count()),
               "-offset", str_format(scratch, "%" PRIu64, offset));
    strvec_add(scratch, &argv, "-action",
               str_format(scratch, "uncompressed @ subpathname(%s)", stored));
    struct proc_result result;
    return tree_set_modes(root, err) && dir_make(path_dir(scratch, path), err) &&
           run_tool(scratch, argv.items, &result, err);
}

bool squashfs_is_image(const char *path)
{
    char magic[sizeof "hsqs"] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_image = fgets(magic, sizeof magic, file) && str_eq(magic, "hsqs");
    fclose(file);
    return is_image;
}

/* Each entry is a line as from ls -l: "-rw-r--r-- 0/0 SIZE DATE TIME ./PATH". Some versions put
 * lines of their own first. */
static bool check_listing(char *listing, struct error *err)
{
    uint64_t entries = 0, bytes = 0;
    for (char *line; (line = strsep(&listing, "\n"));) {
        const char *name = strstr(line, " ./"), *owner = strchr(line, '/');
        if (!name || owner > name)
            continue;
        if (!strchr("-d", line[0]) || strcspn(line, "sS") < strcspn(line, " "))
            return error_set(err, "its entry \"%.500s\" is a link, a device or setuid", name + 3);
        uint64_t size = strtoull(strchr(owner, ' '), NULL, 10);
        if (++entries > EXTRACT_MAX_ENTRIES || size > EXTRACT_MAX_BYTES - bytes)
            return error_set(err, "it is over the limit on an archive's entries or size");
        bytes += size;
    }
    return entries || error_set(err, "unsquashfs lists no files in it");
}

bool squashfs_extract(const char *path, const char *dir, struct error *err)
{
    SCRATCH(scratch);
    const char *image = path_absolute(scratch, path);
    const char *list[] = {"unsquashfs", "-d", ".", "-lln", image, NULL};
    const char *extract[] = {"unsquashfs", "-no-progress", "-no-xattrs", "-da", "32", "-fr",
                             "32",         "-d",           dir,          image, NULL};
    struct proc_result result;
    bool ok = require_tool("unsquashfs", err) && run_tool(scratch, list, &result, err) &&
              check_listing(result.out, err) && run_tool(scratch, extract, &result, err);
    return ok || error_wrap(err, "cannot unpack %s", path);
}
