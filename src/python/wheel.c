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
    const struct strvec asked = manifest->kernels.interfaces;
    manifest->kernels.interfaces = (struct strvec){0};
    vec_push(arena, &manifest->kernels.interfaces, interfaces[0].name);
    for (const struct interface *one = interfaces + 1; one < interfaces + INTERFACE_COUNT; one++) {
        const struct artifact *upstream = artifact_named(&dists, one->package);
        if (!strvec_has(&asked, one->name) && !strvec_has(&locked->interfaces, one->name))
            continue;
        if (upstream)
            log_warn(
                "the lock has %s, which takes the place of the interface %s. For ours, run: %s",
                upstream->file, one->name, manifest_command(arena, manifest, "fetch --update"));
        else
            vec_push(arena, &manifest->kernels.interfaces, one->name);
    }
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

/* "0sm80_sm90_bf16_d64_d128": the GPUs, and any choice among the kernels. It starts with a digit.
 */
static char *build_tag(struct arena *arena, const struct manifest *manifest)
{
    enum { TAG_MAX = 120, HASH_DIGITS = 8 }; /* the whole name must fit a file system */
    const struct int_list *dims = &manifest->kernels.head_dims;
    struct strvec words = {0};
    const struct strvec *dtypes = &manifest->kernels.dtypes;
    if (manifest->kernels.plain_version)
        vec_push(arena, &words, str_replace(arena, "fabuild." FABATTN_VERSION, ".", "_"));
    vec_each (sm, &manifest->target.sm)
        vec_push(arena, &words, str_format(arena, "sm%d%s", sm->number, sm->ptx ? "ptx" : ""));
    if (dtypes->len == 1 || strvec_has(dtypes, "fp8"))
        strvec_extend(arena, &words, dtypes->items);
    if (!manifest->kernels.serving)
        vec_push(arena, &words, "noserving");
    vec_each (dim, dims)
        vec_push(arena, &words, str_format(arena, "d%d", *dim));
    char *tag = str_format(arena, "0%s", strvec_join(arena, &words, "_"));
    return strlen(tag) <= TAG_MAX ? tag
                                  : str_format(arena, "%.*s_%.*s", TAG_MAX, tag, HASH_DIGITS,
                                               sha256_bytes(tag, strlen(tag)).hex);
}

struct wheels wheels_for(struct arena *arena, const struct manifest *manifest, const char *data_dir,
                         const char *library)
{
    const char *base =
        manifest->kernels.plain_version ? ATTENTION_RELEASE : ATTENTION_RELEASE LOCAL_VERSION;
    struct wheels wheels = {0};
    for (const struct interface *one = interfaces; one < interfaces + INTERFACE_COUNT; one++) {
        const char *version =
            one == interfaces ? base : str_format(arena, "%s" LOCAL_VERSION, one->release);
        if (strvec_has(&manifest->kernels.interfaces, one->name))
            vec_push(arena, &wheels,
                     (struct wheel){one, version, base, data_dir, library, manifest->target.glibc,
                                    manifest->target.cpu, build_tag(arena, manifest)});
    }
    return wheels;
}

static char *stem(struct arena *arena, const struct wheel *wheel)
{
    return str_format(arena, "%s-%s", str_replace(arena, wheel->interface->package, "-", "_"),
                      wheel->version);
}

static char *dist_info(struct arena *arena, const struct wheel *wheel, const char *file)
{
    return str_format(arena, "%s.dist-info/%s", stem(arena, wheel), file);
}

char *wheel_file_name(struct arena *arena, const struct wheel *wheel)
{
    return str_format(arena, "%s-%s-%s.whl", stem(arena, wheel), wheel->build,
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

/* Where a file of kernels/python is installed, or NULL if it is another wheel's. */
static const char *installed_name(struct arena *arena, const struct wheel *wheel, const char *name)
{
    for (const struct interface *one = interfaces + 1; one < interfaces + INTERFACE_COUNT; one++) {
        const char *inside = str_after(name, str_format(arena, "%s/", one->name));
        if (inside)
            return one == wheel->interface ? inside : NULL;
    }
    return wheel->interface == interfaces ? name : NULL;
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
        const char *installed = installed_name(arena, wheel, name);
        if (!installed || !wheel_takes(name))
            continue;
        if (!file_copy(path_join(arena, sources, name), path_join(arena, site, installed), 0666,
                       err))
            return false;
        vec_push(arena, files, installed);
    }
    if (files->len == 0)
        return error_set(err, "%s has no files for %s", sources, wheel->interface->package);
    if (wheel->interface != interfaces)
        return true;
    vec_push(arena, files, library);
    strvec_sort(files);
    return file_copy(wheel->library, path_join(arena, site, library), 0777, err);
}

/* torch is only an extra: installing this must never replace the build that a site has chosen.
 * check_requirements.py knows our wheels by the summary. */
static char *metadata(struct arena *arena, const struct wheel *wheel)
{
    return str_format(
        arena,
        "Metadata-Version: 2.1\n"
        "Name: %s\n"
        "Version: %s\n"
        "Summary: An independent implementation of the %s interface, built by fabuild\n"
        "License: Apache-2.0\n"
        "Requires-Python: >=3.9\n"
        "Provides-Extra: torch\n"
        "Requires-Dist: torch>=2.1; extra == \"torch\"\n%s",
        wheel->interface->package, wheel->version, wheel->interface->title,
        wheel->interface == interfaces
            ? ""
            : str_format(arena, "Requires-Dist: " ATTENTION_PACKAGE "==%s\n", wheel->base_version));
}

/* transformers asks which distribution owns a module. */
static char *top_level(struct arena *arena, const struct strvec *files)
{
    struct strvec modules = {0};
    strvec_each (file, files)
        strvec_add_once(arena, &modules, str_ndup(arena, file, strcspn(file, "/.")));
    return str_format(arena, "%s\n", strvec_join(arena, &modules, "\n"));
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
        {dist_info(arena, wheel, "top_level.txt"), top_level(arena, files)},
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
