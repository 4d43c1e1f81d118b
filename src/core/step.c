#include "core/step.h"

#include "core/file.h"
#include "core/log.h"
#include "core/parallel.h"
#include "core/path.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RECORD_MAX_BYTES = 1 << 30, CONTENT_LEN = DIGEST_HEX_LEN + 2 /* "SHA256 KIND" */ };

struct entry {
    const char *path;
    const char *recorded; /* its part of the record, or NULL */
    char facts[192];      /* "SHA256 KIND SIZE MTIME CTIME ", as it is now */
    bool was_read;
};

/* A folder's files, held against a record. */
struct listing {
    const char *dir;
    struct entry *entries;
    size_t count;
    int64_t recorded_at;
    bool relinked; /* so a new change time alone is no reason to read a file */
    struct progress progress;
};

struct record {
    const char *heading;     /* its first line */
    const char *files, *end; /* the rest */
    int64_t saved_at;
};

struct digest step_key(const struct strvec *inputs)
{
    struct sha256 hash;
    sha256_init(&hash);
    strvec_each (input, inputs)
        sha256_update_text(&hash, input);
    return sha256_final(&hash);
}

static char *state_path(struct arena *arena, const struct step *step, const char *ending)
{
    return str_format(arena, "%s%s", step->stem ? step->stem : step->dir, ending);
}

static long long nanoseconds(struct timespec time)
{
    uint64_t wrapped = time.tv_sec * UINT64_C(1000000000) + (uint64_t)time.tv_nsec;
    return (long long)wrapped;
}

static bool list_files(struct arena *arena, const struct step *step, const char *dir,
                       struct listing *out, struct error *err)
{
    struct strvec paths;
    if (!dir_list_tree(arena, dir, &paths, err))
        return false;
    *out = (struct listing){dir, .entries = arena_alloc(arena, paths.len, sizeof(struct entry))};
    strvec_each (path, &paths)
        if (!step->python_writes || !strstr(path, "/__pycache__/"))
            out->entries[out->count++].path = path;
    return true;
}

static bool hash_content(const char *path, mode_t mode, struct digest *out, struct error *err)
{
    if (S_ISREG(mode))
        return sha256_file(path, out, err);
    char target[PATH_MAX];
    ssize_t len = readlink(path, target, sizeof target);
    *out = sha256_bytes(target, len > 0 ? (size_t)len : 0);
    return true;
}

static bool read_facts(void *context, size_t index, struct error *err)
{
    SCRATCH(arena);
    struct listing *listing = context;
    struct entry *entry = &listing->entries[index];
    const char *path = path_join(arena, listing->dir, entry->path);
    struct stat info;
    struct digest digest;
    if (lstat(path, &info) != 0)
        return error_errno(err, "cannot read %s", path);
    const char *kind = !S_ISREG(info.st_mode) ? "l" : info.st_mode & S_IXUSR ? "x" : "-";
    const char *written = str_format(arena, " %s %lld %lld ", kind, (long long)info.st_size,
                                     nanoseconds(info.st_mtim));
    const char *status = str_format(arena, "%s%lld ", written, nanoseconds(info.st_ctim));
    entry->was_read =
        !entry->recorded ||
        !str_starts(entry->recorded + DIGEST_HEX_LEN, listing->relinked ? written : status) ||
        (!listing->relinked && nanoseconds(info.st_ctim) >= listing->recorded_at);
    if (entry->was_read && !hash_content(path, info.st_mode, &digest, err))
        return false;
    snprintf(entry->facts, sizeof entry->facts, "%.*s%s", DIGEST_HEX_LEN,
             entry->was_read ? digest.hex : entry->recorded, status);
    if (entry->was_read)
        progress_update(&listing->progress, index);
    return true;
}

static bool read_all_facts(struct listing *listing, struct error *err)
{
    listing->progress = progress_start("hashing files", listing->count, false);
    bool ok = parallel_run(listing->count, read_facts, listing, err);
    progress_clear();
    return ok;
}

static const char *heading_of(struct arena *arena, const struct step *step)
{
    return str_format(arena, "%s%s", step->key.hex, step->base.hex);
}

static bool save_record(struct arena *arena, const struct step *step, const struct listing *listing,
                        struct error *err)
{
    struct buf text = {.arena = arena};
    buf_printf(&text, "%s\n", heading_of(arena, step));
    for (size_t i = 0; i < listing->count; i++)
        buf_printf(&text, "%s%s%c", listing->entries[i].facts, listing->entries[i].path, '\0');
    return file_write(state_path(arena, step, STEP_RECORD), text.data, text.len, 0666, err);
}

/* NULL if the record is damaged there. */
static const char *recorded_path(const char *recorded)
{
    const char *at = strlen(recorded) > CONTENT_LEN ? recorded : NULL;
    for (int field = 0; at && field < 5; field++)
        at = (at = strchr(at, ' ')) ? at + 1 : NULL;
    return at;
}

/* The record and the listing are both sorted, and are walked side by side. */
static bool match_names(const struct step *step, struct listing *listing, const char *at,
                        const char *end, struct error *err)
{
    for (size_t i = 0; i < listing->count || at < end; i++, at += strlen(at) + 1) {
        const char *wanted = at < end ? recorded_path(at) : NULL;
        const char *found = i < listing->count ? listing->entries[i].path : NULL;
        if (at < end && !wanted)
            return error_set(err, "the record of %s is damaged", step->dir);
        int order = !wanted ? 1 : !found ? -1 : strcmp(wanted, found);
        if (order != 0)
            return error_set(err, "%s/%s %s", step->dir, order < 0 ? wanted : found,
                             order < 0 ? "has gone" : "was added");
        listing->entries[i].recorded = at;
    }
    return true;
}

static bool load_record(struct arena *arena, const struct step *step, struct record *out,
                        struct error *err)
{
    const char *path = state_path(arena, step, STEP_RECORD);
    struct stat info;
    char *text;
    size_t len;
    if (stat(path, &info) != 0)
        return error_errno(err, "cannot read %s", path);
    if (!file_read(arena, path, RECORD_MAX_BYTES, &text, &len, err))
        return false;
    size_t first = strcspn(text, "\n");
    *out = (struct record){str_ndup(arena, text, first), text + first + (first < len), text + len,
                           nanoseconds(info.st_mtim)};
    return true;
}

/* Whether `dir` is as recorded. Gives its files. */
static bool is_undamaged(struct arena *arena, const struct step *step, const struct record *record,
                         bool relinked, struct listing *listing, struct error *err)
{
    if (!list_files(arena, step, step->dir, listing, err) ||
        !match_names(step, listing, record->files, record->end, err))
        return false;
    listing->recorded_at = record->saved_at;
    listing->relinked = relinked;
    if (!read_all_facts(listing, err))
        return false;
    for (size_t i = 0; i < listing->count; i++) {
        const struct entry *entry = &listing->entries[i];
        if (strncmp(entry->recorded, entry->facts, CONTENT_LEN) != 0)
            return error_set(err, "%s/%s has changed", step->dir, entry->path);
    }
    return true;
}

static enum step_state check(const struct step *step, bool relinked, struct error *err)
{
    SCRATCH(arena);
    struct record record;
    struct listing listing;
    if (!file_is_dir(step->dir) || !load_record(arena, step, &record, err))
        return STEP_ABSENT;
    if (!str_eq(record.heading, heading_of(arena, step)))
        return STEP_STALE;
    if (!is_undamaged(arena, step, &record, relinked, &listing, err))
        return STEP_DAMAGED;
    bool any_read = relinked;
    for (size_t i = 0; i < listing.count; i++)
        any_read |= listing.entries[i].was_read;
    if (any_read) /* it only spares the next check the reading */
        save_record(arena, step, &listing, IGNORE_ERROR);
    return STEP_CURRENT;
}

enum step_state step_check(const struct step *step, struct error *err)
{
    return check(step, false, err);
}

void step_vouch(const struct step *step)
{
    check(step, true, IGNORE_ERROR);
}

bool step_list(struct arena *arena, const struct step *step, struct step_files *out,
               struct error *err)
{
    struct record record;
    *out = (struct step_files){0};
    if (!load_record(arena, step, &record, err))
        return false;
    for (const char *at = record.files; at < record.end; at += strlen(at) + 1) {
        struct step_file file = {.path = recorded_path(at)};
        if (!file.path)
            return error_set(err, "the record of %s is damaged", step->dir);
        memcpy(file.sha256.hex, at, DIGEST_HEX_LEN);
        vec_push(arena, out, file);
    }
    return true;
}

bool step_forget(const struct step *step, struct error *err)
{
    SCRATCH(scratch);
    return file_remove_tree(state_path(scratch, step, STEP_RECORD), err);
}

static bool describe(struct arena *arena, const struct step *step, const char *dir,
                     struct listing *out, struct error *err)
{
    return list_files(arena, step, dir, out, err) && read_all_facts(out, err);
}

static bool adopt(struct arena *arena, const struct step *step)
{
    struct listing listing;
    struct error ignored; /* where it cannot be recorded, it is adopted again next time */
    if (!step->adopt || !step->adopt(step->dir))
        return false;
    if (access(path_dir(arena, step->dir), W_OK) == 0 &&
        describe(arena, step, step->dir, &listing, &ignored))
        save_record(arena, step, &listing, &ignored);
    return true;
}

/* It has no record meanwhile, so after a kill it is made anew. Only new files are read. */
static bool amend(struct arena *arena, const struct step *step, struct error *err)
{
    struct record record;
    struct listing old, new;
    if (!step->amend || !load_record(arena, step, &record, err) ||
        !str_ends(record.heading, step->base.hex) ||
        !is_undamaged(arena, step, &record, false, &old, err) || !step_forget(step, err) ||
        !step->amend(step->context, step->dir, err) ||
        !list_files(arena, step, step->dir, &new, err))
        return false;
    new.recorded_at = record.saved_at;
    for (size_t i = 0, j = 0; i < old.count && j < new.count;) {
        int order = strcmp(old.entries[i].path, new.entries[j].path);
        if (order == 0)
            new.entries[j].recorded = old.entries[i].facts;
        i += order <= 0;
        j += order >= 0;
    }
    return read_all_facts(&new, err) && save_record(arena, step, &new, err);
}

/* The caller holds the lock, so `temp` can have a fixed name, and a run that was killed leaves
 * nothing that the next does not clear away. */
static bool make_unless_current(struct arena *arena, const struct step *step, struct error *err)
{
    enum step_state state = step_check(step, err);
    if (state == STEP_CURRENT || (state == STEP_STALE && amend(arena, step, err)))
        return true;
    if (state == STEP_DAMAGED)
        log_warn("%s, so that folder is made again", err->what);
    /* A damaged folder stays meanwhile, as it may be in use. A stale one would only take room. */
    const char *temp = state_path(arena, step, ".partial");
    struct listing listing;
    if ((state != STEP_STALE || file_remove_tree(step->dir, err)) && file_remove_tree(temp, err) &&
        dir_make(temp, err) && step->make(step->context, temp, err) &&
        describe(arena, step, temp, &listing, err) && step_forget(step, err) &&
        dir_make(path_dir(arena, step->dir), err) && dir_replace(temp, step->dir, err) &&
        save_record(arena, step, &listing, err))
        return true;
    file_remove_tree(temp, IGNORE_ERROR);
    return false;
}

bool step_run(const struct step *step, struct error *err)
{
    SCRATCH(scratch);
    SCOPED_LOCK(lock);
    enum step_state state = step_check(step, err);
    return state == STEP_CURRENT || (state == STEP_ABSENT && adopt(scratch, step)) ||
           (file_lock(&lock, state_path(scratch, step, ".lock"), err) &&
            make_unless_current(scratch, step, err));
}

bool step_add_files(struct arena *arena, struct strvec *inputs, const char *dir,
                    bool (*wanted)(const char *path), struct error *err)
{
    struct strvec files;
    if (!dir_list_tree(arena, dir, &files, err))
        return false;
    strvec_each (file, &files) {
        struct digest digest;
        if (!wanted(file))
            continue;
        if (!sha256_file(path_join(arena, dir, file), &digest, err))
            return false;
        strvec_add(arena, inputs, file, str_dup(arena, digest.hex));
    }
    return true;
}
