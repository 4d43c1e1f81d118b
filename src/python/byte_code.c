/* A .pyc file's bytes depend a little on what its process did before. So the batches are fixed,
 * whatever the number of cores and whatever else is installed. The standard library goes first and
 * alone: the other processes then all start from its byte code, not some from that and some from
 * its source. */
#include "python/byte_code.h"

#include "core/file.h"
#include "core/log.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/proc.h"

#include <string.h>

enum { BATCH_FILES = 250 };

struct batch {
    const char *root;
    struct strvec files; /* from the root, so that no .pyc names it */
};

struct compilation {
    const char *prefix;
    struct VEC(struct batch) batches;
    struct progress progress;
};

static bool compile_batch(void *context, size_t index, struct error *err)
{
    struct compilation *job = context;
    const struct batch *batch = &job->batches.items[index];
    SCRATCH(scratch);
    struct strvec argv = {0};
    strvec_add(scratch, &argv, path_join(scratch, job->prefix, "bin/python3"), "-BS", "-Xutf8",
               "-Wignore", "-m", "compileall", "-qf", "--invalidation-mode=checked-hash");
    strvec_extend(scratch, &argv, batch->files.items);
    struct proc_spec spec = {.argv = argv.items,
                             .env = (const char *const[]){"PYTHONHASHSEED=0", NULL},
                             .cwd = batch->root};
    struct proc_result result;
    bool ok = proc_run(scratch, &spec, &result, err);
    /* Status 1 with only a report on standard output is a file that is not valid in this Python. */
    const char *disk_error = ok ? strstr(result.out, "Error: [Errno") : NULL;
    if (ok && result.status != 0 && (result.status != 1 || !result.out[0] || disk_error)) {
        error_set(err, "%s could not compile byte code (status %d)", argv.items[0], result.status);
        ok = error_why(err, "%s", disk_error ? disk_error : result.errors);
    }
    progress_add(&job->progress, batch->files.len);
    return ok;
}

/* The modules under `root` whose paths start with `within` but not with `except`. */
static bool add_batches(struct arena *arena, struct compilation *job, const char *root,
                        const char *within, const char *except, size_t size, struct error *err)
{
    struct strvec files;
    size_t count = 0;
    if (!dir_list_tree(arena, root, &files, err))
        return false;
    strvec_each (file, &files) {
        if (!str_ends(file, ".py") || !str_starts(file, within) ||
            (except && str_starts(file, except)))
            continue;
        if (count++ % size == 0)
            vec_push(arena, &job->batches, (struct batch){.root = root});
        vec_push(arena, &job->batches.items[job->batches.len - 1].files, file);
    }
    return true;
}

static bool compile_all(struct compilation *job, struct error *err)
{
    size_t total = 0;
    vec_each (batch, &job->batches)
        total += batch->files.len;
    job->progress = progress_start("compiling byte code", total, false);
    bool ok = parallel_run(job->batches.len, compile_batch, job, err);
    progress_clear();
    return ok;
}

static char *library_of(struct arena *arena, const char *site)
{
    return str_format(arena, "%s/", path_dir(arena, site));
}

bool byte_code_compile(const char *prefix, const struct strvec *roots, const char *site,
                       struct error *err)
{
    SCRATCH(scratch);
    struct compilation job = {.prefix = prefix};
    strvec_each (root, roots)
        if (!add_batches(scratch, &job, root, library_of(scratch, site), NULL, BATCH_FILES, err))
            return false;
    return compile_all(&job, err);
}

bool byte_code_compile_interpreter(const char *prefix, const char *site, struct error *err)
{
    SCRATCH(scratch);
    struct compilation standard = {.prefix = prefix}, packages = standard;
    return add_batches(scratch, &standard, prefix, library_of(scratch, site), site, SIZE_MAX,
                       err) &&
           add_batches(scratch, &packages, prefix, site, NULL, BATCH_FILES, err) &&
           compile_all(&standard, err) && compile_all(&packages, err);
}
