/* Our wheels, one for each interface: its part of kernels/python, and in the first the library.
 * They have no compiled extension, so one file serves every Python and PyTorch, and making it needs
 * neither. */
#ifndef PYTHON_WHEEL_H
#define PYTHON_WHEEL_H

#include "project/interfaces.h"
#include "project/lock.h"

#include <fabattn.h>

struct wheel {
    const struct interface *interface;
    const char *version;
    const char *base_version; /* that of the first interface's wheel */
    const char *data_dir;     /* holds kernels/python and LICENSE */
    const char *library;      /* libfabattn.so or fabattn.dll */
    const char *glibc;        /* NULL for Windows */
    const char *cpu;
    const char *build; /* its build tag */
};

struct wheels VEC(struct wheel);

/* Brings kernels.interfaces and kernels.plain_version in line with the locked packages. */
void wheels_follow_lock(struct arena *arena, struct manifest *manifest,
                        const struct lock_python *locked);

/* Those of a manifest that has followed its lock, and whose SMs are the ones compiled. */
struct wheels wheels_for(struct arena *arena, const struct manifest *manifest, const char *data_dir,
                         const char *library);
char *wheel_file_name(struct arena *arena, const struct wheel *wheel);

/* Whether a file of kernels/python goes in: not what running or editing the sources drops there. */
bool wheel_takes(const char *name);

/* Installs the package into `site`, and zips its files as the file `path`. */
bool wheel_write(const struct wheel *wheel, const char *site, const char *path, struct error *err);

/* What the name of any wheel's file says. */
struct wheel_identity {
    const char *name; /* in normal form: "flash-attn" */
    const char *version;
};

struct wheel_identity wheel_identify(struct arena *arena, const char *file);

#endif
