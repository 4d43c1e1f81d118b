#include "store/sources/stubs.h"

#include "archive/archive_writer.h"
#include "core/file.h"
#include "core/path.h"
#include "core/url.h"
#include "core/version.h"
#include "project/interfaces.h"

static const char *const backends[] = {
    "setuptools/build_meta",
    "flit_core/buildapi",
    "hatchling/build",
    "maturin",
    "mesonpy",
    "pdm/backend",
    "poetry/core/masonry/api",
    "poetry/masonry/api",
    "scikit_build_core/build",
    "uv_build",
};

bool stub_backends(struct arena *arena, const char *dir, struct error *err)
{
    const char *data;
    /* Without this file, the interpreter's own setuptools would come first. */
    if (!path_data_dir(arena, &data, err) ||
        !file_write_text(path_join(arena, dir, "setuptools/__init__.py"), "", err))
        return false;
    const char *backend = path_join(arena, data, "src/store/sources/stated_metadata.py");
    for (size_t i = 0; i < ARRAY_LEN(backends); i++)
        if (!file_copy(backend, str_format(arena, "%s/%s.py", dir, backends[i]), 0666, err))
            return false;
    return file_copy(path_join(arena, data, "src/store/sources/backend_guard.py"),
                     path_join(arena, dir, "sitecustomize.py"), 0666, err);
}

static bool stub_wheel(struct arena *arena, const char *dir, const char *package,
                       const char *version, struct strvec *lines, struct error *err)
{
    const char *stem = str_format(arena, "%s-%s", str_replace(arena, package, "-", "_"), version);
    const char *const files[][2] = {
        {"METADATA", str_format(arena,
                                "Metadata-Version: 2.1\nName: %s\nVersion: %s\n"
                                "Requires-Dist: torch\nRequires-Dist: einops\n",
                                package, version)},
        {"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
        {"RECORD", ""},
    };
    struct archive_job zip = {ARCHIVE_ZIP, str_format(arena, "%s.files", dir), .top = ""};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        const char *name = str_format(arena, "%s.dist-info/%s", stem, files[i][0]);
        if (!file_write_text(path_join(arena, zip.root, name), files[i][1], err))
            return false;
        vec_push(arena, &zip.files, name);
    }
    const char *path = str_format(arena, "%s/%s-py3-none-any.whl", dir, stem);
    vec_push(arena, lines, str_format(arena, "%s @ %s", package, url_of_path(arena, path)));
    return archive_create(&zip, path, &(struct digest){0}, err);
}

/* An index may have wheels of an added interface. A stub above them all keeps what they require out
 * of the lock. */
bool stub_attention(struct arena *arena, const struct manifest *manifest, const char *dir,
                    struct strvec *lines, struct error *err)
{
    bool ok = file_remove_tree(dir, err);
    for (const struct interface *one = interfaces; ok && one < interfaces + INTERFACE_COUNT;
         one++) {
        const char *highest = str_format(arena, "%d.999", version_part(one->release, 0));
        if (!interface_meeting(manifest, one->package))
            continue;
        ok = stub_wheel(arena, dir, one->package, one->release, lines, err) &&
             (one == interfaces ||
              stub_wheel(arena, dir, one->package, highest, &(struct strvec){0}, err));
    }
    return ok;
}
