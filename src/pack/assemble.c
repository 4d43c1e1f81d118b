#include "archive/tree.h"
#include "core/file.h"
#include "core/path.h"
#include "core/ticker.h"
#include "node/signature.h"
#include "pack/contents.h"

#include <string.h>

static const char pkg_config[] = "prefix=${pcfiledir}/../..\n"
                                 "libdir=${prefix}/lib\n"
                                 "includedir=${prefix}/include\n"
                                 "\n"
                                 "Name: fabattn\n"
                                 "Description: Exact attention on NVIDIA GPUs\n"
                                 "Version: " FABATTN_VERSION "\n"
                                 "Libs: -L${libdir} -lfabattn\n"
                                 "Cflags: -I${includedir}\n";

static bool is_kept(const struct manifest *manifest, const char *name)
{
    return str_eq(name, "python") ? contents_has_environment(manifest)
                                  : str_eq(name, MODELS_FOLDER) && manifest->models.len;
}

bool contents_clear(const struct contents *contents, struct error *err)
{
    SCRATCH(scratch);
    struct strvec names = {0};
    bool ok = dir_make(contents->root, err) && dir_list(scratch, contents->root, &names, err);
    for (size_t i = 0; ok && i < names.len; i++)
        if (!is_kept(contents->manifest, names.items[i]))
            ok = file_remove_tree(path_join(scratch, contents->root, names.items[i]), err);
    return ok;
}

/* Python would write byte code into a writable bundle: files that SHA256SUMS does not know, and
 * that look current for ever, since every bundle's files have the same date. A file where it wants
 * its folder makes it do without. */
static bool block_byte_code(struct arena *arena, const char *site, struct error *err)
{
    struct strvec files;
    if (!dir_list_tree(arena, site, &files, err))
        return false;
    strvec_each (file, &files) {
        const char *folder = path_dir(arena, path_join(arena, site, file));
        const char *blocker = path_join(arena, folder, "__pycache__");
        if (str_ends(file, ".py") && !file_exists(blocker) &&
            !file_write_text(blocker, "This file keeps Python from writing here.\n", err))
            return false;
    }
    return true;
}

/* With no Python in the manifest, the packages also stay unpacked, for whichever the user has. */
static bool add_attention_wheels(struct arena *arena, const struct contents *contents,
                                 struct error *err)
{
    bool stays = !contents->manifest->python.version;
    const char *site = path_join(arena, contents->root, stays ? "python/site-packages" : "site");
    for (size_t i = 0; i < contents->attention_wheels.len; i++)
        if (!wheel_write(&contents->attention_wheels.items[i], site,
                         contents->own_wheels.items[i].path, err))
            return false;
    return stays ? block_byte_code(arena, site, err) : file_remove_tree(site, err);
}

static bool add_built(struct arena *arena, const struct contents *contents, enum built_kind kind,
                      struct error *err)
{
    vec_each (built, &contents->outputs.built) {
        const char *to = kind == BUILT_TREE
                             ? path_join(arena, contents->root, "opt", built->name)
                             : path_join(arena, contents->root, "wheels", path_base(built->path));
        if (built->kind == kind && !tree_copy(built->path, built->path, to, err))
            return error_wrap(err, "cannot pack what the recipe %s built", built->name);
    }
    return true;
}

bool contents_assemble_python(struct contents *contents, struct error *err)
{
    const struct manifest_python *python = &contents->manifest->python;
    SCRATCH(scratch);
    bool ok = contents_clear(contents, err) &&
              (!contents->outputs.library || add_attention_wheels(scratch, contents, err)) &&
              add_built(scratch, contents, BUILT_WHEEL, err);
    if (ok && python->version)
        ok = python->wheelhouse ? wheelhouse_add(scratch, contents, err)
                                : environment_add(scratch, contents, err);
    return ok;
}

static bool add_files(struct arena *arena, const struct contents *contents, struct error *err)
{
    const char *data = contents->data_dir, *library = contents->outputs.library;
    bool is_linux = !contents_is_for_windows(contents->manifest);
    const struct {
        const char *from, *to;
        mode_t mode;
        bool wanted;
    } copies[] = {
        {contents->outputs.program, contents_program(arena, contents), 0777, true},
        {library, library ? contents_library(arena, contents) : NULL, 0777, library},
        {path_join(arena, data, "kernels/include/fabattn.h"), "include/fabattn.h", 0666, library},
        {path_join(arena, data, "kernels/include/fabattn_loss.h"), "include/fabattn_loss.h", 0666,
         library},
        {path_join(arena, data, "src/pack/files/verify.sbatch"), "share/verify.sbatch", 0777,
         is_linux},
        {path_join(arena, data, "src/pack/files/NOTICE"), "share/licenses/NOTICE", 0666, true},
        {path_join(arena, data, "LICENSE"), "share/licenses/LICENSE", 0666, true},
    };
    for (size_t i = 0; i < ARRAY_LEN(copies); i++)
        if (copies[i].wanted &&
            !file_copy(copies[i].from, path_join(arena, contents->root, copies[i].to),
                       copies[i].mode, err))
            return false;
    return !library || !is_linux ||
           file_write_text(path_join(arena, contents->root, "lib/pkgconfig/fabattn.pc"), pkg_config,
                           err);
}

static bool hash_files(struct arena *arena, struct contents *contents, struct error *err)
{
    struct strvec files;
    struct sums unknown = {0};
    if (!dir_list_tree(contents->arena, contents->root, &files, err))
        return false;
    sums_sort(&contents->known);
    strvec_each (name, &files) {
        const struct sums_entry *known = sums_find(&contents->known, name);
        if (strpbrk(name, "\\\n"))
            return error_set(err, "cannot pack %s: its name has a backslash or a newline", name);
        if (known)
            vec_push(contents->arena, &contents->sums, *known);
        else
            vec_push(arena, &unknown, (struct sums_entry){.path = name});
    }
    if (!sums_hash(contents->root, &unknown, err))
        return false;
    vec_each (file, &unknown) {
        if (!*file->sha256.hex)
            return error_set(err, "cannot pack %s: it is not a regular file", file->path);
        vec_push(contents->arena, &contents->sums, *file);
    }
    sums_sort(&contents->sums);
    return true;
}

static bool add_sums(struct arena *arena, struct contents *contents, struct error *err)
{
    const char *root = contents->root, *key = contents->sign_key;
    struct buf text = {.arena = arena};
    if (!hash_files(arena, contents, err))
        return false;
    vec_each (file, &contents->sums)
        buf_printf(&text, "%s  %s\n", file->sha256.hex, file->path);
    if (!file_write_text(path_join(arena, root, SUMS_FILE), buf_text(&text), err))
        return false;
    ticker_pause(true); /* the key may have a passphrase */
    bool ok = !key || signature_add(root, key, err);
    ticker_pause(false);
    buf_puts(&text, file_read_optional(arena, path_join(arena, root, SIGNATURE_FILE)));
    contents->identity = sha256_bytes(buf_text(&text), text.len);
    contents->mtime = contents_date(&contents->identity);
    return ok;
}

bool contents_assemble(struct contents *contents, struct error *err)
{
    SCRATCH(scratch);
    const char *root = contents->root;
    char *sbom;
    return contents_assemble_python(contents, err) && add_files(scratch, contents, err) &&
           add_built(scratch, contents, BUILT_TREE, err) && models_add(scratch, contents, err) &&
           activation_add(scratch, contents, err) &&
           file_write_text(path_join(scratch, root, "bundle.json"),
                           contents_describe(scratch, contents), err) &&
           contents_sbom(scratch, contents, &sbom, err) &&
           file_write_text(path_join(scratch, root, "sbom.cdx.json"), sbom, err) &&
           add_sums(scratch, contents, err);
}
