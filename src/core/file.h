/* Files and folders. Whatever is written appears whole or not at all: it is made under a temporary
 * name beside its place, then renamed. Descriptors are close-on-exec. */
#ifndef CORE_FILE_H
#define CORE_FILE_H

#include "core/error.h"
#include "core/str.h"

#include <sys/types.h>

/* These follow links. */
bool file_exists(const char *path);
bool file_is_dir(const char *path);
bool file_size(const char *path, uint64_t *size, struct error *err);

/* Sets its times to now, if it may. This is how `cache gc` knows what is in use, so call it
 * before looking at a cache entry. */
void file_touch(const char *path);

/* The whole file with a NUL after it, unless it is over `limit` bytes. `len` may be NULL. Works on
 * pipes and /proc too. */
bool file_read(struct arena *arena, const char *path, size_t limit, char **data, size_t *len,
               struct error *err);
/* A small file that a system may lack, as in /proc, /sys and /etc. Empty if it cannot be read. */
const char *file_read_optional(struct arena *arena, const char *path);

/* Hands the file to `consume` piece by piece, in constant memory. */
typedef bool file_consumer(void *context, const void *data, size_t len, struct error *err);
bool file_stream(const char *path, file_consumer *consume, void *context, struct error *err);

/* These create missing parent folders. `mode` is reduced by the umask. */
bool file_write(const char *path, const void *data, size_t len, mode_t mode, struct error *err);
bool file_write_text(const char *path, const char *text, struct error *err);
/* Does not wait for the disk, which behind gigabytes of other writes takes seconds. A power cut may
 * damage the file, so it must be one that is checked before it is used. */
bool file_write_unflushed(const char *path, const void *data, size_t len, mode_t mode,
                          struct error *err);
bool file_copy(const char *from, const char *to, mode_t mode, struct error *err);

/* A file written in steps. After file_begin, call file_commit or file_abort. */
struct file_writer {
    int fd;
    const char *path; /* where it will appear */
    const char *temp; /* where it is until then */
    bool unflushed;
};

bool file_begin(struct arena *arena, struct file_writer *writer, const char *path, mode_t mode,
                struct error *err);
bool file_append(struct file_writer *writer, const void *data, size_t len, struct error *err);
/* Flushes to disk and renames. Cleans up if it fails. */
bool file_commit(struct file_writer *writer, struct error *err);
/* Does nothing after file_commit. */
void file_abort(struct file_writer *writer);

/* write(2) until all is written. On failure, see errno. */
bool file_write_all(int fd, const void *data, size_t len);

/* An unused hidden name beside `path`: ".NAME.XXXXXXXX.tmp". */
char *file_temp_name(struct arena *arena, const char *path);

/* An exclusive fcntl lock, the kind that NFS and Lustre honour. It ends with the process, however
 * that ends, and keeps out other processes only. */
struct file_lock {
    int fd;
};

/* Creates `path` and waits for its lock, saying so if it has to wait. Where the file system has no
 * locks, it warns and goes on. */
bool file_lock(struct file_lock *lock, const char *path, struct error *err);
void file_unlock(struct file_lock *lock);
/* Declares one that is not held yet, and is released however its block is left. */
#define SCOPED_LOCK(name) __attribute__((cleanup(file_unlock))) struct file_lock name = {-1}

/* Like mkdir -p. */
bool dir_make(const char *path, struct error *err);
/* A new empty folder beside `path`, to fill and then dir_replace or file_remove_tree. */
bool dir_make_temp(struct arena *arena, const char *path, const char **temp, struct error *err);
/* Renames the folder `from` to `to`. An earlier `to` is removed, once the new one is in place. */
bool dir_replace(const char *from, const char *to, struct error *err);
/* The names in a folder, sorted, without "." and "..". */
bool dir_list(struct arena *arena, const char *path, struct strvec *names, struct error *err);
/* Everything under `root` but folders, as sorted relative paths. Links are listed, not followed. */
bool dir_list_tree(struct arena *arena, const char *root, struct strvec *paths, struct error *err);
/* The bytes of all files under `path` that can be seen just now. */
uint64_t dir_size(const char *path);
/* Like rm -rf, read-only folders included. Never follows a link. */
bool file_remove_tree(const char *path, struct error *err);

#endif
