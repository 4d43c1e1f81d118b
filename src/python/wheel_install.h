/* Installs wheels as pip would, without running Python and without writing the folder's own path
 * anywhere. */
#ifndef PYTHON_WHEEL_INSTALL_H
#define PYTHON_WHEEL_INSTALL_H

#include "project/lock.h"

/* The first line of every installed Python script. */
#define WHEEL_SHEBANG "#!/usr/bin/env python3"

struct wheel_file {
    const char *name; /* "six-1.16.0-py2.py3-none-any.whl" */
    const char *path; /* may have any name, as in the store */
    struct digest sha256;
};

struct wheel_files VEC(struct wheel_file);

/* "lib/python3.12/site-packages", for a `python` of "3.12" or "3.12.4". */
char *wheel_site_packages(struct arena *arena, const char *python);

/* Packages go to that folder under `prefix`, and scripts to bin/. Of two files with one name, the
 * later wheel's stays. A failure may leave some of the wheels installed. */
bool wheels_install(const struct wheel_files *wheels, const char *prefix, const char *python,
                    struct error *err);
/* The same where PREFIX/bin/python3 is: with byte code, and with no links. */
bool wheels_install_compiled(const struct wheel_files *wheels, const char *prefix,
                             const char *python, struct error *err);

/* Removes and installs wheels, until `prefix` is as if that had been given `wheels`. It fails where
 * one of those shares a file with another package, since then their order matters. */
bool wheels_amend(const struct wheel_files *wheels, const char *prefix, const char *python,
                  struct error *err);

/* In an installed wheel's .dist-info folder: its SHA-256. */
#define WHEEL_ORIGIN "fabuild.sha256"
/* A line for each file under the prefix that several packages have. */
bool wheels_shared_files(struct arena *arena, const char *prefix, char **text, struct error *err);

/* Writes the scripts that an installed package's .dist-info folder declares. */
bool wheel_add_scripts(const char *prefix, const char *dist_info, struct error *err);

/* Adds the line of a RECORD file for `path`, listed there as `name`. */
bool wheel_record_add(struct buf *record, const char *name, const char *path, struct error *err);

/* Adds locked wheels, where the store has them, once their hashes have been checked. */
bool wheels_add_locked(struct arena *arena, const struct artifacts *dists, struct wheel_files *out,
                       struct error *err);

#endif
