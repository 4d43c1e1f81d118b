#include "archive/archive_writer.h"

#include "archive/compressor.h"
#include "core/hashed_file.h"
#include "core/log.h"
#include "core/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* So that a change to some files leaves the blocks of the others as they were, a large file has
 * blocks of its own, and a block ends before one file in so many, chosen by its name. */
enum { LARGE_FILE = 1 << 20, FILES_TO_A_CUT = 64 };

struct writer {
    const struct archive_job *job;
    struct archive *archive;
    struct compressor *compressor; /* NULL for a plain tar, and for a zip */
    struct hashed_file out;
    bool output_failed;
    struct progress progress;
    struct error *err;
};

static la_ssize_t write_output(struct archive *archive, void *context, const void *data, size_t len)
{
    (void)archive;
    struct writer *writer = context;
    if (!writer->output_failed)
        writer->output_failed = writer->compressor
                                    ? !compressor_add(writer->compressor, data, len, writer->err)
                                    : !hashed_append(&writer->out, data, len, writer->err);
    return writer->output_failed ? -1 : (la_ssize_t)len;
}

static bool fail(const struct writer *writer)
{
    if (writer->output_failed)
        return false; /* that error has the errno and its hint */
    const char *reason = archive_error_string(writer->archive);
    error_set(writer->err, "cannot write %s", writer->out.file.path);
    return error_why(writer->err, "libarchive says: %s", reason ? reason : "unknown error");
}

static bool add_header(struct writer *writer, const char *name, mode_t mode, off_t size,
                       int64_t mtime)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_size(entry, size);
    if (mtime)
        archive_entry_set_mtime(entry, mtime, 0);
    bool ok = archive_write_header(writer->archive, entry) == ARCHIVE_OK || fail(writer);
    archive_entry_free(entry);
    return ok;
}

/* The folders above `name` that `previous`, the entry before it, was not in. */
static bool add_new_folders(struct arena *arena, struct writer *writer, const char *name,
                            const char *previous)
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        const char *folder = str_ndup(arena, name, (size_t)(slash - name) + 1);
        if (!str_starts(previous, folder) &&
            !add_header(writer, folder, S_IFDIR | 0755, 0, writer->job->mtime))
            return false;
    }
    return true;
}

static bool add_data(void *context, const void *data, size_t len, struct error *err)
{
    (void)err;
    struct writer *writer = context;
    progress_add(&writer->progress, len);
    return archive_write_data(writer->archive, data, len) == (la_ssize_t)len || fail(writer);
}

static const char *source_of(struct arena *arena, const struct archive_job *job, size_t index)
{
    return job->paths ? job->paths[index] : path_join(arena, job->root, job->files.items[index]);
}

static bool cut(struct writer *writer, bool stored)
{
    return !writer->compressor || compressor_cut(writer->compressor, stored, writer->err);
}

static bool starts_a_block(const char *name)
{
    struct digest digest = sha256_bytes(name, strlen(name));
    return strtol(digest.hex + DIGEST_HEX_LEN - 4, NULL, 16) % FILES_TO_A_CUT == 0;
}

static bool add_file(struct arena *arena, struct writer *writer, size_t index)
{
    const struct archive_job *job = writer->job;
    const char *path = source_of(arena, job, index);
    const char *name = path_join(arena, job->top, job->files.items[index]);
    const char *previous = index ? path_join(arena, job->top, job->files.items[index - 1]) : "";
    struct stat info;
    if ((job->paths ? stat : lstat)(path, &info) != 0)
        return error_errno(writer->err, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(writer->err, "cannot pack %s: it is not a regular file", path);
    mode_t mode = S_IFREG | (info.st_mode & S_IXUSR ? 0755 : 0644);
    bool large = info.st_size >= LARGE_FILE;
    bool stored = large && job->stored && str_starts(job->files.items[index], job->stored);
    if (job->kind == ARCHIVE_ZIP)
        (stored ? archive_write_zip_set_compression_store
                : archive_write_zip_set_compression_deflate)(writer->archive);
    else if ((starts_a_block(name) && !cut(writer, false)) ||
             !add_new_folders(arena, writer, name, previous))
        return false;
    return add_header(writer, name, mode, info.st_size,
                      job->mtimes ? job->mtimes[index] : job->mtime) &&
           (!large || cut(writer, stored)) && file_stream(path, add_data, writer, writer->err) &&
           (!large || cut(writer, false));
}

static uint64_t total_size(const struct archive_job *job)
{
    uint64_t total = 0;
    for (size_t i = 0; i < job->files.len; i++) {
        SCRATCH(scratch);
        total += dir_size(source_of(scratch, job, i));
    }
    return total;
}

static bool write_all(struct writer *writer)
{
    struct archive *archive = writer->archive;
    /* GNU's tar format stores names as bytes, where pax would convert them by the locale. */
    int format = writer->job->kind == ARCHIVE_ZIP ? ARCHIVE_FORMAT_ZIP : ARCHIVE_FORMAT_TAR_GNUTAR;
    if (archive_write_set_format(archive, format) != ARCHIVE_OK ||
        (writer->compressor && archive_write_set_bytes_per_block(archive, 0) != ARCHIVE_OK) ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, writer, NULL, write_output, NULL) != ARCHIVE_OK)
        return fail(writer);
    writer->progress = progress_start("packing", total_size(writer->job), true);
    bool ok = true;
    for (size_t i = 0; ok && i < writer->job->files.len; i++) {
        SCRATCH(scratch);
        ok = add_file(scratch, writer, i);
    }
    progress_clear();
    if (ok && (archive_write_close(archive) != ARCHIVE_OK || writer->output_failed))
        return fail(writer);
    return ok && (!writer->compressor || compressor_finish(writer->compressor, writer->err));
}

/* A zip's times are local. */
static bool write_all_in_utc(struct arena *arena, struct writer *writer)
{
    const char *zone = getenv("TZ");
    zone = zone ? str_dup(arena, zone) : NULL;
    setenv("TZ", "UTC0", true);
    tzset();
    bool ok = write_all(writer);
    if (zone)
        setenv("TZ", zone, true);
    else
        unsetenv("TZ");
    tzset();
    return ok;
}

bool archive_create(const struct archive_job *job, const char *path, struct digest *digest,
                    struct error *err)
{
    SCRATCH(scratch);
    struct writer writer = {.job = job, .archive = archive_write_new(), .err = err};
    if (job->kind == ARCHIVE_TAR_GZ || job->kind == ARCHIVE_TAR_ZST)
        writer.compressor = compressor_start(
            scratch, job->kind == ARCHIVE_TAR_GZ ? COMPRESSION_GZIP : COMPRESSION_ZSTD, job->blocks,
            hashed_append, &writer.out);
    bool ok = hashed_begin(scratch, &writer.out, path, 0666, err) &&
              write_all_in_utc(scratch, &writer) && file_commit(&writer.out.file, err);
    *digest = sha256_final(&writer.out.hash);
    writer.output_failed = true; /* freeing an unfinished archive would flush it */
    archive_write_free(writer.archive);
    if (writer.compressor)
        compressor_stop(writer.compressor);
    file_abort(&writer.out.file);
    return ok;
}
