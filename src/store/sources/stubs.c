#include "store/sources/stubs.h"

#include "archive/archive_writer.h"
#include "core/file.h"
#include "core/path.h"
#include "core/url.h"
#include "project/manifest.h"

#define STEM "flash_attn-" ATTENTION_RELEASE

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

static const char *const wheel_files[][2] = {
    {STEM ".dist-info/METADATA",
     "Metadata-Version: 2.1\nName: " ATTENTION_PACKAGE "\nVersion: " ATTENTION_RELEASE
     "\nRequires-Dist: torch\nRequires-Dist: einops\n"},
    {STEM ".dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
    {STEM ".dist-info/RECORD", ""},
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

bool stub_attention(struct arena *arena, const char *dir, struct strvec *lines, struct error *err)
{
    struct archive_job zip = {ARCHIVE_ZIP, str_format(arena, "%s.files", dir), .top = ""};
    for (size_t i = 0; i < ARRAY_LEN(wheel_files); i++) {
        if (!file_write_text(path_join(arena, zip.root, wheel_files[i][0]), wheel_files[i][1], err))
            return false;
        vec_push(arena, &zip.files, wheel_files[i][0]);
    }
    const char *path = path_join(arena, dir, STEM "-py3-none-any.whl");
    vec_push(arena, lines, str_format(arena, "flash-attn @ %s", url_of_path(arena, path)));
    return archive_create(&zip, path, &(struct digest){0}, err);
}
