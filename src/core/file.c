#include "core/file.h"

#include "core/log.h"
#include "core/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool file_exists(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0;
}

bool file_is_dir(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

void file_touch(const char *path)
{
    utimensat(AT_FDCWD, path, NULL, 0);
}

bool file_size(const char *path, uint64_t *size, struct error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return error_errno(err, "cannot read %s", path);
    *size = (uint64_t)info.st_size;
    return true;
}

bool file_stream(const char *path, file_consumer *consume, void *context, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    char piece[1 << 17];
    bool ok = true;
    for (ssize_t len; ok && (len = read(fd, piece, sizeof piece)) != 0;) {
        if (len > 0)
            ok = consume(context, piece, (size_t)len, err);
        else if (errno != EINTR)
            ok = error_errno(err, "cannot read %s", path);
    }
    close(fd);
    return ok;
}

struct reading {
    const char *path;
    size_t limit;
    struct buf content;
};

static bool too_large(const struct reading *reading, struct error *err)
{
    error_set(err, "%s is too large", reading->path);
    return error_why(err, "The limit for this kind of file is %s.",
                     str_bytes(reading->content.arena, reading->limit));
}

static bool collect(void *context, const void *data, size_t len, struct error *err)
{
    struct reading *reading = context;
    if (len > reading->limit - reading->content.len)
        return too_large(reading, err);
    buf_add(&reading->content, data, len);
    return true;
}

bool file_read(struct arena *arena, const char *path, size_t limit, char **data, size_t *len,
               struct error *err)
{
    struct reading reading = {path, limit, {.arena = arena}};
    uint64_t size;
    if (!file_size(path, &size, err))
        return false;
    if (size > limit)
        return too_large(&reading, err);
    reading.content.data = arena_grow(arena, NULL, &reading.content.cap, size + 1, 1);
    if (!file_stream(path, collect, &reading, err))
        return false;
    *data = reading.content.data;
    if (len)
        *len = reading.content.len;
    return true;
}

const char *file_read_optional(struct arena *arena, const char *path)
{
    enum { LIMIT = 1 << 20 };
    char *text;
    return file_read(arena, path, LIMIT, &text, NULL, IGNORE_ERROR) ? text : "";
}

bool file_write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t count = write(fd, (const char *)data + done, len - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

char *file_temp_name(struct arena *arena, const char *path)
{
    /* Process numbers repeat between the hosts that share a file system; with the time they don't.
     */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t seeds[] = {getpid(), now.tv_sec, now.tv_nsec, (uintptr_t)&now};
    uint64_t mixed = 0;
    for (size_t i = 0; i < ARRAY_LEN(seeds); i++)
        mixed = (mixed ^ seeds[i]) * UINT64_C(0x9e3779b97f4a7c15); /* Fibonacci hashing */
    const char *name =
        str_format(arena, ".%.200s.%08x.tmp", path_base(path), (unsigned)(mixed >> 32));
    return path_join(arena, path_dir(arena, path), name);
}

bool dir_make(const char *path, struct error *err)
{
    if (file_is_dir(path))
        return true;
    SCRATCH(scratch);
    const char *parent = path_dir(scratch, path);
    if (!str_eq(parent, path) && !dir_make(parent, err))
        return false;
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && file_is_dir(path)))
        return true;
    return error_errno(err, "cannot make the folder %s", path);
}

bool file_begin(struct arena *arena, struct file_writer *writer, const char *path, mode_t mode,
                struct error *err)
{
    *writer = (struct file_writer){-1, str_dup(arena, path), .temp = file_temp_name(arena, path)};
    if (!dir_make(path_dir(arena, path), err))
        return false;
    writer->fd = open(writer->temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return writer->fd >= 0 || error_errno(err, "cannot write %s", path);
}

bool file_append(struct file_writer *writer, const void *data, size_t len, struct error *err)
{
    return file_write_all(writer->fd, data, len) ||
           error_errno(err, "cannot write %s", writer->path);
}

bool file_commit(struct file_writer *writer, struct error *err)
{
    /* A network file system may report a full disk only at fsync or close. */
    bool ok = writer->unflushed || fsync(writer->fd) == 0 || errno == EINVAL;
    ok = close(writer->fd) == 0 && ok;
    writer->fd = -1;
    if (ok && rename(writer->temp, writer->path) == 0)
        return true;
    error_errno(err, "cannot write %s", writer->path);
    unlink(writer->temp);
    return false;
}

void file_abort(struct file_writer *writer)
{
    if (writer->fd < 0)
        return;
    close(writer->fd);
    writer->fd = -1;
    unlink(writer->temp);
}

static bool write_whole(const char *path, const void *data, size_t len, mode_t mode, bool unflushed,
                        struct error *err)
{
    SCRATCH(scratch);
    struct file_writer writer;
    bool ok = file_begin(scratch, &writer, path, mode, err);
    writer.unflushed = unflushed;
    ok = ok && file_append(&writer, data, len, err) && file_commit(&writer, err);
    file_abort(&writer);
    return ok;
}

bool file_write(const char *path, const void *data, size_t len, mode_t mode, struct error *err)
{
    return write_whole(path, data, len, mode, false, err);
}

bool file_write_unflushed(const char *path, const void *data, size_t len, mode_t mode,
                          struct error *err)
{
    return write_whole(path, data, len, mode, true, err);
}

bool file_write_text(const char *path, const char *text, struct error *err)
{
    return file_write(path, text, strlen(text), 0666, err);
}

static bool append_piece(void *writer, const void *data, size_t len, struct error *err)
{
    return file_append(writer, data, len, err);
}

bool file_copy(const char *from, const char *to, mode_t mode, struct error *err)
{
    SCRATCH(scratch);
    struct file_writer writer;
    bool ok = file_begin(scratch, &writer, to, mode, err) &&
              file_stream(from, append_piece, &writer, err) && file_commit(&writer, err);
    file_abort(&writer);
    return ok;
}

static bool take_lock(int fd, const char *path, struct error *err)
{
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int status = fcntl(fd, F_SETLK, &whole);
    if (status != 0 && (errno == EACCES || errno == EAGAIN)) {
        log_info("waiting for another fabuild, which holds %s", path);
        do
            status = fcntl(fd, F_SETLKW, &whole);
        while (status != 0 && errno == EINTR);
    }
    if (status != 0 && (errno == ENOLCK || errno == ENOSYS || errno == EOPNOTSUPP)) {
        log_warn("the file system of %s has no locks: run only one fabuild at a time there", path);
        return true;
    }
    return status == 0 || error_errno(err, "cannot lock %s", path);
}

bool file_lock(struct file_lock *lock, const char *path, struct error *err)
{
    SCRATCH(scratch);
    lock->fd = -1;
    if (!dir_make(path_dir(scratch, path), err))
        return false;
    if ((lock->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return error_errno(err, "cannot lock %s", path);
    if (take_lock(lock->fd, path, err))
        return true;
    file_unlock(lock);
    return false;
}

void file_unlock(struct file_lock *lock)
{
    if (lock->fd >= 0)
        close(lock->fd);
    lock->fd = -1;
}
