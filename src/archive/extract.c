#include "archive/extract.h"

#include "archive/members.h"
#include "core/file.h"
#include "core/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Why nothing gets out: every link made here climbs first and then only descends, and climbs no
 * higher than the root from the real folder that it is in. Real folders are never replaced, so by
 * induction every path through such links ends inside the root. */

enum { READ_SIZE = 1 << 17 };

struct extraction {
    const char *root; /* with no link in it */
    struct extract_options limits;
    uint64_t entries, bytes, consumed;
    bool done;
    struct members *members; /* NULL if libarchive reads the file itself */
    bool foreign;            /* to `members` */
    struct arena scratch;    /* for one entry */
};

static bool reader_error(struct archive *reader, struct error *err)
{
    const char *text = archive_error_string(reader);
    error_set(err, "it is damaged, or not an archive: %s", text ? text : "it ends too soon");
    return error_hint(err, "copy or download it again");
}

static bool refuse(const char *name, const char *reason, struct error *err)
{
    return error_set(err, "its entry \"%.500s\" %s", name, reason);
}

static bool has_room(struct extraction *job, la_int64_t len, struct error *err)
{
    return (uint64_t)len <= job->limits.max_bytes - job->bytes ||
           error_set(err, "it expands to more than the limit of %s",
                     str_bytes(&job->scratch, job->limits.max_bytes));
}

static bool write_content(struct extraction *job, struct archive *reader, int fd, const char *path,
                          struct error *err)
{
    char piece[READ_SIZE];
    for (la_ssize_t len; (len = archive_read_data(reader, piece, sizeof piece)) != 0;) {
        if (len < 0)
            return reader_error(reader, err);
        if (!has_room(job, len, err))
            return false;
        job->bytes += (uint64_t)len;
        uint64_t consumed =
            job->members ? job->members->offset : (uint64_t)archive_filter_bytes(reader, -1);
        if (job->limits.progress && consumed > job->consumed)
            progress_add(job->limits.progress, consumed - job->consumed);
        job->consumed = consumed;
        if (!file_write_all(fd, piece, (size_t)len))
            return error_errno(err, "cannot write %s", path);
    }
    return true;
}

static bool make_file(struct extraction *job, struct archive *reader, struct archive_entry *entry,
                      const char *path, struct error *err)
{
    /* The stated size lets it be refused before it fills the disk. It may be absent or untrue. */
    if (!has_room(job, archive_entry_size(entry), err))
        return false;
    mode_t mode = (archive_entry_perm(entry) & 0777) | S_IRUSR | S_IWUSR;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    bool ok = write_content(job, reader, fd, path, err);
    /* make decides what to rebuild from these times. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = archive_entry_mtime(entry)}};
    futimens(fd, times);
    if (close(fd) != 0 && ok)
        return error_errno(err, "cannot write %s", path);
    return ok;
}

static bool link_stays_inside(struct extraction *job, const char *path, const char *target)
{
    const char *folder = path_real(&job->scratch, path_dir(&job->scratch, path));
    const char *below_root = folder ? str_after(folder, job->root) : NULL;
    if (!below_root || !target || target[0] == '\0' || target[0] == '/')
        return false;
    size_t may_climb = str_split(&job->scratch, below_root, "/").len;
    struct strvec steps = str_split(&job->scratch, target, "/");
    strvec_each (step, &steps) {
        if (str_eq(step, "..")) {
            if (may_climb-- == 0)
                return false;
        } else if (!str_eq(step, ".")) {
            may_climb = 0;
        }
    }
    return true;
}

static bool make_symlink(struct extraction *job, const char *name, const char *path,
                         const char *target, struct error *err)
{
    if (!link_stays_inside(job, path, target))
        return refuse(name, "is a link that leads out of the folder", err);
    return symlink(target, path) == 0 || error_errno(err, "cannot make the link %s", path);
}

static bool make_hard_link(struct extraction *job, const char *name, const char *path,
                           const char *target, struct error *err)
{
    /* Only to a plain file: a second name for a symbolic link would change where that leads. */
    const char *original = path_join(&job->scratch, job->root, target);
    struct stat info;
    if (!path_stays_inside(target) || lstat(original, &info) != 0 || !S_ISREG(info.st_mode))
        return refuse(name, "is a hard link to something other than a file of the archive", err);
    /* Some cluster file systems allow no hard links between folders. */
    return link(original, path) == 0 || file_copy(original, path, info.st_mode & 0777, err);
}

static bool extract_entry(struct extraction *job, struct archive *reader,
                          struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry), *hard_link = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);
    if (!name || !path_stays_inside(name))
        return refuse(name ? name : "", "is not a path inside the folder", err);
    const char *path = path_join(&job->scratch, job->root, name);
    if (job->limits.only) {
        const char *slash = strchr(str_starts(name, "./") ? name + 2 : name, '/');
        job->done = slash && str_eq(slash + 1, job->limits.only);
        if (!job->done)
            return true;
    }
    if (type == AE_IFDIR)
        return dir_make(path, err);
    if (!hard_link && type != AE_IFREG && type != AE_IFLNK)
        return refuse(name, "is a device, pipe or socket", err);
    if (archive_entry_perm(entry) & (S_ISUID | S_ISGID))
        return refuse(name, "is setuid or setgid", err);

    if (!dir_make(path_dir(&job->scratch, path), err))
        return false;
    if (unlink(path) != 0 && errno != ENOENT)
        return error_errno(err, "cannot replace %s", path);
    if (hard_link)
        return make_hard_link(job, name, path, hard_link, err);
    if (type == AE_IFLNK)
        return make_symlink(job, name, path, archive_entry_symlink(entry), err);
    return make_file(job, reader, entry, path, err);
}

static struct archive *new_reader(void)
{
    struct archive *reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    archive_read_support_format_zip(reader);
    return reader;
}

typedef bool entry_handler(struct extraction *job, struct archive *reader,
                           struct archive_entry *entry, struct error *err);

static bool each_entry(struct extraction *job, struct archive *reader, entry_handler *handle,
                       struct error *err)
{
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        /* A name that is not ASCII gives a warning, and its bytes as they are. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return reader_error(reader, err);
        if (++job->entries > job->limits.max_entries)
            return error_set(err, "it has more than the limit of %llu entries",
                             (unsigned long long)job->limits.max_entries);
        bool ok = handle(job, reader, entry, err);
        arena_free(&job->scratch);
        if (!ok || job->done)
            return ok;
    }
    return true;
}

static la_ssize_t read_outer_entry(struct archive *inner, void *outer, const void **data)
{
    size_t len;
    la_int64_t offset;
    int status = archive_read_data_block(outer, data, &len, &offset);
    if (status == ARCHIVE_OK || status == ARCHIVE_EOF)
        return status == ARCHIVE_OK ? (la_ssize_t)len : 0;
    archive_copy_error(inner, outer);
    return -1;
}

static bool extract_conda_part(struct extraction *job, struct archive *outer,
                               struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry);
    if (!name || !(str_starts(name, "pkg-") || str_starts(name, "info-")))
        return true;
    struct archive *inner = new_reader();
    bool ok = archive_read_open(inner, outer, NULL, read_outer_entry, NULL) == ARCHIVE_OK
                  ? each_entry(job, inner, extract_entry, err)
                  : reader_error(inner, err);
    archive_read_free(inner);
    return ok;
}

static bool has_magic(int fd, const char magic[2])
{
    char start[2];
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, magic, sizeof start) == 0;
}

/* libarchive drops a zip file's UTF-8 name that the thread's locale cannot spell. A tarball is read
 * in the C locale, where its names stay the bytes that they are. */
static bool extract_entries(struct extraction *job, struct archive *reader, int fd,
                            struct error *err)
{
    locale_t utf8 = NULL;
    if (has_magic(fd, "PK") && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        utf8 = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    bool ok = each_entry(job, reader, extract_entry, err);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return ok;
}

static la_ssize_t read_member(struct archive *reader, void *context, const void **data)
{
    (void)reader;
    struct extraction *job = context;
    ssize_t len = members_next(job->members);
    *data = job->members->plain;
    job->foreign |= len < 0;
    return len;
}

static bool extract_file(struct extraction *job, int fd, struct error *err)
{
    struct archive *reader = new_reader();
    int status = job->members ? archive_read_open(reader, job, NULL, read_member, NULL)
                              : archive_read_open_fd(reader, fd, READ_SIZE);
    bool ok = status != ARCHIVE_OK ? reader_error(reader, err)
              : job->limits.conda  ? each_entry(job, reader, extract_conda_part, err)
                                   : extract_entries(job, reader, fd, err);
    archive_read_free(reader);
    return ok;
}

/* Any archive but a sound tar.gz of our own is left to libarchive, which starts again. */
static bool extract_ours_first(struct arena *arena, struct extraction *job, int fd,
                               struct error *err)
{
    if (!has_magic(fd, "\x1f\x8b"))
        return extract_file(job, fd, err);
    struct members members = members_open(arena, fd);
    struct extraction ours = *job;
    ours.members = &members;
    if (extract_file(&ours, fd, err))
        return true;
    job->consumed = ours.consumed;
    return ours.foreign && extract_file(job, fd, err);
}

bool extract_archive(const char *path, const char *dir, const struct extract_options *options,
                     struct error *err)
{
    struct extraction job = {0};
    if (options)
        job.limits = *options;
    if (!job.limits.max_entries)
        job.limits.max_entries = EXTRACT_MAX_ENTRIES;
    if (!job.limits.max_bytes)
        job.limits.max_bytes = EXTRACT_MAX_BYTES;

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    SCRATCH(arena);
    bool ok = (job.root = path_real(arena, dir))
                  ? extract_ours_first(arena, &job, fd, err)
                  : error_errno(err, "cannot use the folder %s", dir);
    close(fd);
    return ok || error_wrap(err, "cannot unpack %s", path);
}

bool extract_shown(const char *path, const char *dir, struct error *err)
{
    struct progress progress = progress_start("unpacking", dir_size(path), true);
    bool ok = extract_archive(path, dir, &(struct extract_options){.progress = &progress}, err);
    progress_clear();
    return ok;
}

bool extract_names(struct arena *arena, const char *path, struct strvec *names)
{
    enum { HEADER_SIZE = 1 << 9 }; /* it seeks from one to the next */
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    *names = (struct strvec){0};
    archive_read_support_format_zip_seekable(reader);
    int status = archive_read_open_filename(reader, path, HEADER_SIZE);
    while (status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF)
        if (status >= ARCHIVE_WARN && archive_entry_pathname(entry))
            vec_push(arena, names, str_dup(arena, archive_entry_pathname(entry)));
    archive_read_free(reader);
    return status == ARCHIVE_EOF;
}
