#include "build/folder.h"

#include "core/path.h"
#include "core/step.h"
#include "store/prefix.h"

#include <string.h>
#include <sys/stat.h>

enum { FILES_MAX = 100000, DEPTH_MAX = 8 };
#define BYTES_MAX (UINT64_C(2) << 30)

/* What fabuild and Python's tools leave in a project, as .gitignore would have it. */
static const char *const leavings[] = {
    ".fabuild", "/*fabuild.lock", "/fabuild.json", "/dist/",       "/build/",     "/*.tar",
    "/*.tar.*", "/*.sif",         "/slurm-*.out",  "__pycache__/", "*.egg-info/", NULL,
};

/* One of these marks a folder as an environment, a bundle or a cache. */
static const char *const marks[] = {"pyvenv.cfg", "conda-meta", "bin/fabuild", "CACHEDIR.TAG"};

struct listing {
    struct arena *arena;
    struct project_tools tools;
    const char *cache;
    const char *no_repository; /* an empty one, in which every file is untracked */
    struct folder *folder;
    uint64_t bytes;
};

static bool exclude_marked(const struct listing *listing, const char *dir, struct strvec *args,
                           struct error *err)
{
    struct arena *arena = listing->arena;
    struct strvec names;
    if (!dir_list(arena, dir, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *path = path_join(arena, dir, name);
        bool marked = str_eq(path_real(arena, path), listing->cache);
        for (size_t i = 0; i < ARRAY_LEN(marks); i++)
            marked |= file_exists(path_join(arena, path, marks[i]));
        if (marked)
            vec_push(arena, args, str_format(arena, "--exclude=/%s", name));
    }
    return true;
}

/* Each name ends with a NUL. */
static void add_names(struct arena *arena, const char *text, struct strvec *names)
{
    for (; *text; text += strlen(text) + 1)
        vec_push(arena, names, text);
}

static bool ask_git(const struct listing *listing, const char *dir, struct strvec *names,
                    struct error *err)
{
    struct arena *arena = listing->arena;
    struct strvec args = {0};
    char *text;
    if (git_run(arena, &listing->tools, dir, (const char *[]){"ls-files", "-z", NULL}, &text,
                IGNORE_ERROR))
        add_names(arena, text, names);
    strvec_add(arena, &args, "--git-dir", listing->no_repository, "--work-tree=.", "ls-files", "-z",
               "--others", "--exclude-per-directory=.gitignore");
    for (const char *const *pattern = leavings; *pattern; pattern++)
        strvec_add(arena, &args, "--exclude", *pattern);
    if (!exclude_marked(listing, dir, &args, err) ||
        !git_run(arena, &listing->tools, dir, args.items, &text, err))
        return false;
    add_names(arena, text, names);
    for (size_t i = 0; i < names->len; i++)
        if (str_ends(names->items[i], "/"))
            names->items[i] = str_ndup(arena, names->items[i], strlen(names->items[i]) - 1);
    strvec_drop_repeats(arena, names);
    return true;
}

static bool add_file(struct listing *listing, const char *name, uint64_t size, struct error *err)
{
    struct folder *folder = listing->folder;
    vec_push(listing->arena, &folder->files, name);
    listing->bytes += size;
    if (listing->bytes <= BYTES_MAX && folder->files.len <= FILES_MAX)
        return true;
    error_set(err, "it is over the limit of %d files or %s", FILES_MAX,
              str_bytes(listing->arena, BYTES_MAX));
    error_why(err, "The limit was reached at %s.", name);
    return error_hint(err, "list data and checkpoints in its .gitignore");
}

/* git gives a submodule, and a link to a folder, as one name. */
static bool list(struct listing *listing, const char *below, int depth, struct error *err)
{
    struct arena *arena = listing->arena;
    const char *dir = path_real(arena, path_join(arena, listing->folder->root, below));
    struct strvec names = {0};
    if (!dir || !ask_git(listing, dir, &names, err))
        return dir ? false : error_errno(err, "cannot open %s", listing->folder->root);
    strvec_each (name, &names) {
        const char *real = path_real(arena, path_join(arena, dir, name));
        const char *file = path_join(arena, below, name);
        struct stat info;
        if (!real || stat(real, &info) != 0)
            continue;
        bool loops = str_starts(path_join(arena, dir, "."), str_format(arena, "%s/", real));
        if ((S_ISREG(info.st_mode) && !add_file(listing, file, (uint64_t)info.st_size, err)) ||
            (S_ISDIR(info.st_mode) && !loops && depth < DEPTH_MAX &&
             !list(listing, file, depth + 1, err)))
            return false;
    }
    return true;
}

static mode_t mode_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_mode & S_IXUSR ? 0755 : 0644;
}

static bool hash_files(const char *root, const struct strvec *files, struct digest *out,
                       struct error *err)
{
    SCRATCH(scratch);
    struct strvec inputs = {0};
    strvec_each (file, files) {
        const char *path = path_join(scratch, root, file);
        if (!sha256_file(path, out, err))
            return false;
        vec_push(scratch, &inputs, str_format(scratch, "%s %o %s", out->hex, mode_of(path), file));
    }
    *out = step_key(&inputs);
    return true;
}

bool folder_read(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                 const struct artifact *dist, struct folder *out, struct error *err)
{
    *out = (struct folder){dist->name, .root = path_join(arena, manifest->dir, dist->folder)};
    struct store store;
    if (!store_open(arena, &store, err))
        return false;
    /* git asks no more of a repository than these. */
    const char *empty = path_join(arena, manifest->dir, ".fabuild", ".no-repository");
    const char *head = path_join(arena, empty, "HEAD");
    struct listing listing = {arena, .cache = path_real(arena, store.cache), empty, out};
    bool ok = (file_exists(head) || (dir_make(path_join(arena, empty, "objects"), err) &&
                                     dir_make(path_join(arena, empty, "refs"), err) &&
                                     file_write_text(head, "ref: refs/heads/main\n", err))) &&
              project_tools_open(arena, &store, &lock->python, &listing.tools, err) &&
              list(&listing, "", 0, err);
    strvec_sort(&out->files);
    return (ok && hash_files(out->root, &out->files, &out->digest, err)) ||
           error_wrap(err, "cannot read the folder of %s, %s", dist->name, dist->folder);
}

bool folder_copy(const struct folder *folder, const char *to, struct error *err)
{
    struct digest copied;
    strvec_each (file, &folder->files) {
        SCRATCH(scratch);
        const char *from = path_join(scratch, folder->root, file);
        if (!file_copy(from, path_join(scratch, to, file), mode_of(from), err))
            return false;
    }
    if (!hash_files(to, &folder->files, &copied, err))
        return false;
    if (digest_eq(&copied, &folder->digest))
        return true;
    error_set(err, "a file in %s changed during the compile", folder->root);
    return error_hint(err, "run it again; list files that keep changing in its .gitignore");
}
