/* The POSIX calls in core/ and node/ that MinGW lacks, so that they build for Windows unchanged.
 * The compiler includes this before every file.
 *
 * fabuild.exe only reads. The calls that writing needs are here to be linked, and fail. */
#ifndef CORE_WINDOWS_POSIX_H
#define CORE_WINDOWS_POSIX_H

#define _FILE_OFFSET_BITS 64

#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Every open() has this flag, so no file is read as text. */
#define O_CLOEXEC (_O_NOINHERIT | _O_BINARY)
#define EDQUOT 10069 /* WSAEDQUOT */

/* A bundle holds no links. */
#define lstat stat
#define mkdir(path, mode) _mkdir(path)
#define fsync _commit
#define flockfile _lock_file
#define funlockfile _unlock_file
#define program_invocation_name posix_program_path()

/* MinGW has these two only in a thread library, which would then have to be shipped. */
#define clock_gettime(clock, now) posix_clock_gettime(now)
#define sched_yield posix_sched_yield

/* Paths come back with '/', which Windows accepts and core/path.h expects. */
char *realpath(const char *path, char *resolved);
const char *posix_program_path(void);
int posix_clock_gettime(struct timespec *now);
int posix_sched_yield(void);

struct flock {
    int l_type, l_whence;
};

enum { F_WRLCK, F_SETLK, F_SETLKW, AT_FDCWD };

int fcntl(int fd, int command, struct flock *lock);
int utimensat(int dir, const char *path, const struct timespec *times, int flags);

#endif
