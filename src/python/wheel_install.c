/* Each wheel is installed into a prefix of its own, on any core. Those are then merged in order, so
 * the result does not depend on which finished first. */
#include "python/wheel_install.h"

#include "archive/extract.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/log.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/sha256.h"
#include "core/version.h"
#include "python/byte_code.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SHARED_FILES "share/fabuild/shared-files"

enum { METADATA_MAX = 16 << 20, SCRIPT_MAX = 64 << 20, LARGE_FILE = 1 << 20 };

struct install {
    struct arena *arena;
    const char *python, *prefix;
    const char *site;      /* site-packages, from the prefix */
    const char *dist_info; /* absolute */
};

struct turn {
    size_t wheel;
    uint64_t size;
};

struct batch {
    const struct wheel_files *wheels;
    const char *python;
    bool compiled;
    struct strvec prefixes; /* one for each wheel */
    struct turn *turns;     /* the largest first, so that no core is idle at the end */
    struct progress progress;
};

/* The environment's step checks them. */
static bool write_text(const char *path, const char *text, mode_t mode, struct error *err)
{
    return file_write_unflushed(path, text, strlen(text), mode, err);
}

static char *python_folder(struct arena *arena, const char *python)
{
    return str_format(arena, "python%s", version_series(arena, python));
}

char *wheel_site_packages(struct arena *arena, const char *python)
{
    return path_join(arena, "lib", python_folder(arena, python), "site-packages");
}

/* A hash as RECORD spells it: URL-safe base64 without padding. */
static void add_base64(struct buf *text, const struct digest *digest)
{
    static const char hex[] = "0123456789abcdef";
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    unsigned pending = 0, bits = 0;
    for (const char *digit = digest->hex; *digit; digit++) {
        pending = pending << 4 | (unsigned)(strchr(hex, *digit) - hex);
        bits += 4;
        if (bits >= 6) {
            bits -= 6;
            buf_add(text, &letters[pending >> bits & 63], 1);
        }
    }
    buf_add(text, &letters[pending << (6 - bits) & 63], 1);
}

bool wheel_record_add(struct buf *record, const char *name, const char *path, struct error *err)
{
    struct digest digest;
    uint64_t size;
    if (!sha256_file(path, &digest, err) || !file_size(path, &size, err))
        return false;
    if (strpbrk(name, ",\""))
        name = str_format(record->arena, "\"%s\"", str_replace(record->arena, name, "\"", "\"\""));
    buf_printf(record, "%s,sha256=", name);
    add_base64(record, &digest);
    buf_printf(record, ",%" PRIu64 "\n", size);
    return true;
}

/* The one folder in site-packages whose name has this ending, or NULL. */
static const char *find_folder(const struct install *job, const struct strvec *names,
                               const char *ending)
{
    const char *found = NULL;
    strvec_each (name, names) {
        if (!str_ends(name, ending) || !strchr(name, '-'))
            continue;
        if (found)
            return NULL;
        found = path_join(job->arena, job->prefix, job->site, name);
    }
    return found;
}

static bool check_version(const struct install *job, struct error *err)
{
    char *text;
    if (!job->dist_info)
        return error_set(err, "it does not have exactly one .dist-info folder");
    if (!file_read(job->arena, path_join(job->arena, job->dist_info, "WHEEL"), METADATA_MAX, &text,
                   NULL, err))
        return false;
    return strcasestr(text, "Wheel-Version: 1.") ||
           error_set(err, "its Wheel-Version is not 1, the only one that fabuild knows");
}

static bool spread_data(const struct install *job, const char *data, const char *file_name,
                        struct error *err)
{
    struct arena *arena = job->arena;
    const char *headers = path_join(arena, "include", python_folder(arena, job->python),
                                    str_ndup(arena, file_name, strcspn(file_name, "-")));
    const char *const places[][2] = {
        {"purelib", job->site}, {"platlib", job->site}, {"headers", headers},
        {"scripts", "bin"},     {"data", "."},
    };
    for (size_t i = 0; i < ARRAY_LEN(places); i++)
        if (!tree_merge(path_join(arena, data, places[i][0]),
                        path_join(arena, job->prefix, places[i][1]), err))
            return false;
    struct strvec rest;
    if (!dir_list_tree(arena, data, &rest, err))
        return false;
    if (rest.len)
        return error_set(err, "its %s/%s belongs nowhere", path_base(data), rest.items[0]);
    return file_remove_tree(data, err);
}

/* "#!python" stands for whichever interpreter the script is installed for. */
static bool prepare_script(struct arena *arena, const char *path, struct error *err)
{
    char start[sizeof "#!python"] = "", *text;
    size_t len;
    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(err, "cannot read %s", path);
    bool is_python = fgets(start, sizeof start, file) && str_eq(start, "#!python");
    fclose(file);
    if (!is_python)
        return chmod(path, 0755) == 0 || error_errno(err, "cannot make %s executable", path);
    if (!file_read(arena, path, SCRIPT_MAX, &text, &len, err))
        return false;
    struct buf script = {.arena = arena};
    size_t first_line = strcspn(text, "\n");
    buf_puts(&script, WHEEL_SHEBANG);
    buf_add(&script, text + first_line, len - first_line);
    return file_write_unflushed(path, script.data, script.len, 0777, err);
}

static bool prepare_scripts(const struct install *job, struct error *err)
{
    const char *bin = path_join(job->arena, job->prefix, "bin");
    struct strvec names = {0};
    if (file_is_dir(bin) && !dir_list_tree(job->arena, bin, &names, err))
        return false;
    strvec_each (name, &names)
        if (!prepare_script(job->arena, path_join(job->arena, bin, name), err))
            return false;
    return true;
}

static bool is_dotted_name(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < 0x80 && !strchr("._0123456789", *at) &&
            ((*at | 0x20) < 'a' || (*at | 0x20) > 'z'))
            return false;
    return true;
}

/* `line` is "name = module:object.attribute [extras]". */
static bool write_entry_point(const struct install *job, const char *line, struct error *err)
{
    struct arena *arena = job->arena;
    size_t name_len = strcspn(line, "=");
    const char *name = str_trim(arena, str_ndup(arena, line, name_len));
    const char *target = str_ndup(arena, line + name_len, strcspn(line + name_len, "["));
    struct strvec parts = str_split(arena, target, "=: \t");
    if (!path_stays_inside(name) || strchr(name, '/') || parts.len != 2 ||
        !is_dotted_name(parts.items[0]) || !is_dotted_name(parts.items[1]))
        return error_set(err, "its entry point \"%s\" is not NAME = MODULE:FUNCTION", line);
    const char *module = parts.items[0], *function = parts.items[1];
    const char *text = str_format(arena,
                                  WHEEL_SHEBANG "\n"
                                                "import sys\n"
                                                "from %s import %.*s\n"
                                                "if __name__ == \"__main__\":\n"
                                                "    sys.exit(%s())\n",
                                  module, (int)strcspn(function, "."), function, function);
    return write_text(path_join(arena, job->prefix, "bin", name), text, 0777, err);
}

static bool write_entry_points(const struct install *job, struct error *err)
{
    const char *path = path_join(job->arena, job->dist_info, "entry_points.txt");
    char *text;
    if (!file_exists(path))
        return true;
    if (!file_read(job->arena, path, METADATA_MAX, &text, NULL, err))
        return false;
    struct strvec lines = str_split(job->arena, text, "\r\n");
    bool wanted = false;
    strvec_each (raw, &lines) {
        const char *line = str_trim(job->arena, raw);
        if (line[0] == '[')
            wanted = str_eq(line, "[console_scripts]") || str_eq(line, "[gui_scripts]");
        else if (wanted && !strchr("#;", line[0]) && !write_entry_point(job, line, err))
            return false;
    }
    return true;
}

bool wheel_add_scripts(const char *prefix, const char *dist_info, struct error *err)
{
    SCRATCH(scratch);
    return write_entry_points(&(struct install){scratch, .prefix = prefix, .dist_info = dist_info},
                              err);
}

/* As with pip, a large file that has stayed in its place keeps its line of the wheel's own RECORD,
 * and is not read. NULL for any other. */
static const char *stated_line(struct arena *arena, const char *stated, const char *name,
                               const char *path)
{
    uint64_t size;
    if (!file_size(path, &size, IGNORE_ERROR) || size < LARGE_FILE)
        return NULL;
    const char *start = strstr(stated, str_format(arena, "\n%s,sha256=", name));
    const char *line = start ? str_ndup(arena, start + 1, strcspn(start + 1, "\r\n")) : "";
    return str_ends(line, str_format(arena, ",%" PRIu64, size)) && !strpbrk(name, ",\"") ? line
                                                                                         : NULL;
}

/* The wheel's own RECORD lists files where they were in the zip, not where they are now. */
static bool write_record(const struct install *job, const struct wheel_file *wheel,
                         struct error *err)
{
    struct arena *arena = job->arena;
    const char *path = path_join(arena, job->dist_info, "RECORD");
    const char *site = str_format(arena, "%s/", job->site);
    struct buf record = {.arena = arena};
    struct strvec files;
    char *own;
    const char *stated = file_read(arena, path, METADATA_MAX, &own, NULL, IGNORE_ERROR)
                             ? str_format(arena, "\n%s", own)
                             : "";
    if (!write_text(path_join(arena, job->dist_info, "INSTALLER"), "fabuild\n", 0666, err) ||
        !write_text(path_join(arena, job->dist_info, WHEEL_ORIGIN), wheel->sha256.hex, 0666, err) ||
        !file_remove_tree(path, err) || !dir_list_tree(arena, job->prefix, &files, err))
        return false;
    strvec_each (file, &files) {
        const char *name = str_after(file, site), *full = path_join(arena, job->prefix, file);
        const char *line = name ? stated_line(arena, stated, name, full) : NULL;
        if (line)
            buf_printf(&record, "%s\n", line);
        else if (!wheel_record_add(&record, name ? name : path_join(arena, "../../..", file), full,
                                   err))
            return false;
    }
    buf_printf(&record, "%s/RECORD,,\n", path_base(job->dist_info));
    return write_text(path, buf_text(&record), 0666, err);
}

static bool install(struct install *job, const struct wheel_file *wheel, struct progress *progress,
                    struct error *err)
{
    const char *site = path_join(job->arena, job->prefix, job->site);
    struct strvec names;
    if (!dir_make(site, err) ||
        !extract_archive(wheel->path, site, &(struct extract_options){.progress = progress}, err) ||
        !dir_list(job->arena, site, &names, err))
        return false;
    job->dist_info = find_folder(job, &names, ".dist-info");
    const char *data = find_folder(job, &names, ".data");
    return check_version(job, err) && (!data || spread_data(job, data, wheel->name, err)) &&
           prepare_scripts(job, err) && write_entry_points(job, err);
}

static bool install_apart(void *context, size_t index, struct error *err)
{
    struct batch *batch = context;
    const struct turn *turn = &batch->turns[index];
    const struct wheel_file *wheel = &batch->wheels->items[turn->wheel];
    SCRATCH(scratch);
    struct install job = {scratch, batch->python, batch->prefixes.items[turn->wheel],
                          .site = wheel_site_packages(scratch, batch->python)};
    bool ok = install(&job, wheel, &batch->progress, err) &&
              (!batch->compiled || tree_resolve_links(job.prefix, err)) &&
              write_record(&job, wheel, err);
    return ok || error_wrap(err, "cannot install %s", wheel->name);
}

/* File by file, so that no empty folder arrives. Adds those that were there to `shared`. */
static bool merge(const char *from, const char *prefix, struct buf *shared, struct error *err)
{
    SCRATCH(scratch);
    struct strvec files;
    if (!dir_list_tree(scratch, from, &files, err))
        return false;
    strvec_each (file, &files) {
        const char *to = path_join(scratch, prefix, file);
        if (file_exists(to))
            buf_printf(shared, "%s\n", file);
        if (!tree_merge(path_join(scratch, from, file), to, err))
            return false;
    }
    return true;
}

bool wheels_shared_files(struct arena *arena, const char *prefix, char **text, struct error *err)
{
    const char *path = path_join(arena, prefix, SHARED_FILES);
    *text = str_dup(arena, "");
    return !file_exists(path) || file_read(arena, path, METADATA_MAX, text, NULL, err);
}

static int largest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct turn *)a)->size, second = ((const struct turn *)b)->size;
    return (first < second) - (first > second);
}

static bool install_all(struct batch *batch, const char *prefix, struct error *err)
{
    SCRATCH(scratch);
    const struct wheel_files *wheels = batch->wheels;
    const char *work, *list = path_join(scratch, prefix, SHARED_FILES);
    char *earlier;
    struct buf shared = {.arena = scratch};
    uint64_t bytes = 0;
    if (!wheels_shared_files(scratch, prefix, &earlier, err) ||
        !dir_make_temp(scratch, path_join(scratch, prefix, "wheels"), &work, err))
        return false;
    batch->turns = arena_alloc(scratch, wheels->len, sizeof *batch->turns);
    for (size_t i = 0; i < wheels->len; i++) {
        vec_push(scratch, &batch->prefixes, str_format(scratch, "%s/%zu", work, i));
        batch->turns[i] = (struct turn){i, dir_size(wheels->items[i].path)};
        bytes += batch->turns[i].size;
    }
    qsort(batch->turns, wheels->len, sizeof *batch->turns, largest_first);
    batch->progress = progress_start("unpacking wheels", bytes, true);
    bool ok = parallel_run(wheels->len, install_apart, batch, err);
    progress_clear();
    ok = ok &&
         (!batch->compiled || byte_code_compile(prefix, &batch->prefixes,
                                                wheel_site_packages(scratch, batch->python), err));
    buf_puts(&shared, earlier);
    for (size_t i = 0; ok && i < wheels->len; i++)
        ok = merge(batch->prefixes.items[i], prefix, &shared, err) ||
             error_wrap(err, "cannot install %s", wheels->items[i].name);
    file_remove_tree(work, IGNORE_ERROR);
    return ok && (shared.len == 0 || file_write_text(list, buf_text(&shared), err));
}

bool wheels_install(const struct wheel_files *wheels, const char *prefix, const char *python,
                    struct error *err)
{
    return install_all(&(struct batch){wheels, python, .compiled = false}, prefix, err);
}

bool wheels_install_compiled(const struct wheel_files *wheels, const char *prefix,
                             const char *python, struct error *err)
{
    return install_all(&(struct batch){wheels, python, .compiled = true}, prefix, err);
}

bool wheels_add_locked(struct arena *arena, const struct artifacts *dists, struct wheel_files *out,
                       struct error *err)
{
    struct store store;
    if (!store_open(arena, &store, err))
        return false;
    vec_each (dist, dists) {
        if (!store_require(&store, &dist->sha256, err))
            return error_wrap(err, "cannot use %s", dist->file);
        vec_push(arena, out,
                 (struct wheel_file){dist->file, store_path(arena, &store, &dist->sha256),
                                     dist->sha256});
    }
    return true;
}
