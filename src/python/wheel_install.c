/* Each wheel is installed into a prefix of its own, on any core. Those are then merged in order, so
 * the result does not depend on which finished first. */
#include "python/wheel_install.h"

#include "archive/extract.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/sha256.h"
#include "core/version.h"
#include "store/store.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { METADATA_MAX = 16 << 20, SCRIPT_MAX = 64 << 20 };

struct batch {
    const struct wheel_files *wheels;
    const char *python;
    const char *work; /* holds a numbered prefix for each wheel */
};

struct install {
    struct arena *arena;
    const char *python, *prefix;
    const char *site;      /* site-packages, from the prefix */
    const char *dist_info; /* absolute */
};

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
    return file_write(path, script.data, script.len, 0777, err);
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
    return file_write(path_join(arena, job->prefix, "bin", name), text, strlen(text), 0777, err);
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

/* The wheel's own RECORD lists files where they were in the zip, not where they are now. */
static bool write_record(const struct install *job, struct error *err)
{
    struct arena *arena = job->arena;
    const char *path = path_join(arena, job->dist_info, "RECORD");
    const char *site = str_format(arena, "%s/", job->site);
    struct buf record = {.arena = arena};
    struct strvec files;
    if (!file_write_text(path_join(arena, job->dist_info, "INSTALLER"), "fabuild\n", err) ||
        !file_remove_tree(path, err) || !dir_list_tree(arena, job->prefix, &files, err))
        return false;
    strvec_each (file, &files) {
        const char *name = str_after(file, site);
        if (!wheel_record_add(&record, name ? name : path_join(arena, "../../..", file),
                              path_join(arena, job->prefix, file), err))
            return false;
    }
    buf_printf(&record, "%s/RECORD,,\n", path_base(job->dist_info));
    return file_write_text(path, buf_text(&record), err);
}

static bool install(struct install *job, const struct wheel_file *wheel, struct error *err)
{
    const char *site = path_join(job->arena, job->prefix, job->site);
    struct strvec names;
    if (!dir_make(site, err) || !extract_archive(wheel->path, site, NULL, err) ||
        !dir_list(job->arena, site, &names, err))
        return false;
    job->dist_info = find_folder(job, &names, ".dist-info");
    const char *data = find_folder(job, &names, ".data");
    return check_version(job, err) && (!data || spread_data(job, data, wheel->name, err)) &&
           prepare_scripts(job, err) && write_entry_points(job, err) && write_record(job, err);
}

static char *own_prefix(struct arena *arena, const struct batch *batch, size_t index)
{
    return str_format(arena, "%s/%zu", batch->work, index);
}

static bool install_apart(void *context, size_t index, struct error *err)
{
    const struct batch *batch = context;
    const struct wheel_file *wheel = &batch->wheels->items[index];
    SCRATCH(scratch);
    struct install job = {scratch, batch->python, own_prefix(scratch, batch, index),
                          .site = wheel_site_packages(scratch, batch->python)};
    return install(&job, wheel, err) || error_wrap(err, "cannot install %s", wheel->name);
}

bool wheels_install(const struct wheel_files *wheels, const char *prefix, const char *python,
                    struct error *err)
{
    SCRATCH(scratch);
    struct batch batch = {.wheels = wheels, .python = python};
    bool ok = dir_make_temp(scratch, path_join(scratch, prefix, "wheels"), &batch.work, err) &&
              parallel_run(wheels->len, install_apart, &batch, err);
    for (size_t i = 0; ok && i < wheels->len; i++)
        ok = tree_merge(own_prefix(scratch, &batch, i), prefix, err) ||
             error_wrap(err, "cannot install %s", wheels->items[i].name);
    file_remove_tree(batch.work, IGNORE_ERROR);
    return ok;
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
                 (struct wheel_file){dist->file, store_path(arena, &store, &dist->sha256)});
    }
    return true;
}
