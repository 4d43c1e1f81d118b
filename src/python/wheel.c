#include "python/wheel.h"

#include "archive/archive_writer.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "project/requirement.h"
#include "python/wheel_install.h"

#include <string.h>

#define LOCAL_VERSION "+fabuild." FABATTN_VERSION

/* Packages that hold flash-attn's version against a limit of plain 2.8.3 as they run, and by
 * comparing versions, so that one with a local part is above it. */
static const struct {
    const char *package, *first, *last;
} strict_consumers[] = {
    {"transformer-engine", "2.10", "2.14"},
};

void wheels_follow_lock(struct arena *arena, struct manifest *manifest,
                        const struct lock_python *locked)
{
    struct artifacts dists = lock_list_dists(arena, locked);
    for (size_t i = 0; !manifest->kernels.plain_version && i < ARRAY_LEN(strict_consumers); i++) {
        const struct artifact *consumer = artifact_named(&dists, strict_consumers[i].package);
        if (!consumer || version_compare(consumer->version, strict_consumers[i].first) < 0 ||
            version_compare(version_series(arena, consumer->version), strict_consumers[i].last) > 0)
            continue;
        log_info("%s %s refuses " ATTENTION_PACKAGE " " ATTENTION_RELEASE LOCAL_VERSION
                 ", so its version is plain " ATTENTION_RELEASE,
                 consumer->name, consumer->version);
        manifest->kernels.plain_version = true;
    }
}

static char *wheel_tag(struct arena *arena, const struct wheel *wheel)
{
    if (!wheel->glibc)
        return str_dup(arena, "py3-none-win_amd64");
    return str_format(arena, "py3-none-manylinux_%d_%d_%s", version_part(wheel->glibc, 0),
                      version_part(wheel->glibc, 1), wheel->cpu);
}

/* "0sm80_sm90_bf16_d64_d128": the GPUs, and any limits on the kernels. It starts with a digit. */
static char *build_tag(struct arena *arena, const struct manifest *manifest)
{
    enum { TAG_MAX = 120, HASH_DIGITS = 8 }; /* the whole name must fit a file system */
    const struct int_list *dims = &manifest->kernels.head_dims;
    struct strvec words = {0};
    if (manifest->kernels.plain_version)
        vec_push(arena, &words, str_replace(arena, "fabuild." FABATTN_VERSION, ".", "_"));
    vec_each (sm, &manifest->target.sm)
        vec_push(arena, &words, str_format(arena, "sm%d%s", sm->number, sm->ptx ? "ptx" : ""));
    if (manifest->kernels.dtypes.len == 1)
        vec_push(arena, &words, manifest->kernels.dtypes.items[0]);
    vec_each (dim, dims)
        vec_push(arena, &words, str_format(arena, "d%d", *dim));
    char *tag = str_format(arena, "0%s", strvec_join(arena, &words, "_"));
    return strlen(tag) <= TAG_MAX ? tag
                                  : str_format(arena, "%.*s_%.*s", TAG_MAX, tag, HASH_DIGITS,
                                               sha256_bytes(tag, strlen(tag)).hex);
}

struct wheel wheel_for(struct arena *arena, const struct manifest *manifest, const char *data_dir,
                       const char *library)
{
    const char *version =
        manifest->kernels.plain_version ? ATTENTION_RELEASE : ATTENTION_RELEASE LOCAL_VERSION;
    return (struct wheel){version,
                          data_dir,
                          library,
                          str_eq(manifest->target.os, OS_WINDOWS) ? NULL : manifest->target.glibc,
                          manifest->target.cpu,
                          build_tag(arena, manifest)};
}

static char *dist_info(struct arena *arena, const struct wheel *wheel, const char *file)
{
    return str_format(arena, "flash_attn-%s.dist-info/%s", wheel->version, file);
}

char *wheel_file_name(struct arena *arena, const struct wheel *wheel)
{
    return str_format(arena, "flash_attn-%s-%s-%s.whl", wheel->version, wheel->build,
                      wheel_tag(arena, wheel));
}

struct wheel_identity wheel_identify(struct arena *arena, const char *file)
{
    struct strvec parts = str_split(arena, file, "-");
    return (struct wheel_identity){requirement_normal_name(arena, parts.items[0]),
                                   parts.len > 1 ? parts.items[1] : ""};
}

bool wheel_takes(const char *name)
{
    return name[0] != '.' && !strstr(name, "/.") &&
           (str_ends(name, ".py") || str_ends(name, ".pyi") || str_ends(name, "/py.typed"));
}

static bool install_package(struct arena *arena, const struct wheel *wheel, const char *site,
                            struct strvec *files, struct error *err)
{
    const char *sources = path_join(arena, wheel->data_dir, "kernels/python");
    const char *library = path_join(arena, "flash_attn", path_base(wheel->library));
    struct strvec names;
    if (!dir_list_tree(arena, sources, &names, err))
        return false;
    strvec_each (name, &names) {
        if (!wheel_takes(name))
            continue;
        if (!file_copy(path_join(arena, sources, name), path_join(arena, site, name), 0666, err))
            return false;
        vec_push(arena, files, name);
    }
    vec_push(arena, files, library);
    strvec_sort(files);
    return file_copy(wheel->library, path_join(arena, site, library), 0777, err);
}

/* torch is only an extra: installing this must never replace the build that a site has chosen.
 * check_requirements.py knows our wheel by the summary. */
static char *metadata(struct arena *arena, const struct wheel *wheel)
{
    return str_format(
        arena,
        "Metadata-Version: 2.1\n"
        "Name: " ATTENTION_PACKAGE "\n"
        "Version: %s\n"
        "Summary: An independent implementation of the flash_attn interface, built by fabuild\n"
        "License: Apache-2.0\n"
        "Requires-Python: >=3.9\n"
        "Provides-Extra: torch\n"
        "Requires-Dist: torch>=2.1; extra == \"torch\"\n",
        wheel->version);
}

static bool install_metadata(struct arena *arena, const struct wheel *wheel, const char *site,
                             struct strvec *files, struct error *err)
{
    const char *description = str_format(arena,
                                         "Wheel-Version: 1.0\n"
                                         "Generator: fabuild " FABUILD_VERSION "\n"
                                         "Root-Is-Purelib: false\n"
                                         "Build: %s\n"
                                         "Tag: %s\n",
                                         wheel->build, wheel_tag(arena, wheel));
    const char *const texts[][2] = {
        {dist_info(arena, wheel, "METADATA"), metadata(arena, wheel)},
        {dist_info(arena, wheel, "WHEEL"), description},
        {dist_info(arena, wheel, "top_level.txt"), "flash_attn\nflash_attn_2_cuda\n"},
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        if (!file_write_text(path_join(arena, site, texts[i][0]), texts[i][1], err))
            return false;
        vec_push(arena, files, texts[i][0]);
    }
    const char *licence = dist_info(arena, wheel, "LICENSE");
    vec_push(arena, files, licence);
    return file_copy(path_join(arena, wheel->data_dir, "LICENSE"), path_join(arena, site, licence),
                     0666, err);
}

static bool install_record(struct arena *arena, const struct wheel *wheel, const char *site,
                           struct strvec *files, struct error *err)
{
    struct buf text = {.arena = arena};
    strvec_each (file, files)
        if (!wheel_record_add(&text, file, path_join(arena, site, file), err))
            return false;
    const char *record = dist_info(arena, wheel, "RECORD");
    buf_printf(&text, "%s,,\n", record);
    vec_push(arena, files, record);
    return file_write_text(path_join(arena, site, record), buf_text(&text), err);
}

bool wheel_write(const struct wheel *wheel, const char *site, const char *path, struct error *err)
{
    SCRATCH(scratch);
    struct archive_job zip = {.kind = ARCHIVE_ZIP, .root = site, .top = ""};
    struct digest digest;
    return install_package(scratch, wheel, site, &zip.files, err) &&
           install_metadata(scratch, wheel, site, &zip.files, err) &&
           install_record(scratch, wheel, site, &zip.files, err) &&
           archive_create(&zip, path, &digest, err);
}
