/* The one way to keep a folder that is made from inputs: a toolchain, a recipe's result, a Python
 * environment. It is used again only if the inputs have the same content, and every file in it is
 * still what the step made.
 *
 * Its record, STEM.step, has the key and any base on its first line, and then for each file
 *
 *     SHA256 KIND SIZE MTIME CTIME PATH NUL
 *
 * A file whose size and times are as recorded is not read again. As in git's index, that holds only
 * for one that is older than the record, since two changes can fall into one tick of the clock. */
#ifndef CORE_STEP_H
#define CORE_STEP_H

#include "core/sha256.h"
#include "core/str.h"

#define STEP_RECORD ".step"

struct step {
    const char *dir;
    struct digest key; /* of the content of all its inputs */
    /* Fills the empty folder `temp`, which then becomes `dir`. */
    bool (*make)(void *context, const char *temp, struct error *err);
    void *context;

    const char *stem;   /* of the record, the lock and `temp`; NULL puts them beside `dir` */
    bool python_writes; /* Python keeps its byte code in `dir`, so that is no damage */
    /* Whether a `dir` with no record is one that an older release left whole. May be NULL. */
    bool (*adopt)(const char *dir);

    /* Turns an undamaged `dir`, made for another key but the same `base`, into just what `make`
     * would give. If it cannot, it may leave anything, and `make` runs. May be NULL. */
    bool (*amend)(void *context, const char *dir, struct error *err);
    struct digest base; /* of the inputs that `amend` cannot follow */
};

enum step_state {
    STEP_CURRENT,
    STEP_ABSENT,  /* never made, or not to the end */
    STEP_STALE,   /* made from other inputs */
    STEP_DAMAGED, /* a file has gone, changed or been added */
};

/* A key from texts, such as versions, flags and the digests of files. */
struct digest step_key(const struct strvec *inputs);

/* Adds the names and digests of the wanted files under `dir`. */
bool step_add_files(struct arena *arena, struct strvec *inputs, const char *dir,
                    bool (*wanted)(const char *path), struct error *err);

/* Needs only `dir`, `key` and `stem`. For STEP_DAMAGED, `err` names the first such file. */
enum step_state step_check(const struct step *step, struct error *err);

/* Makes `dir` unless it is current. Safe beside other processes, and against a kill. A current one
 * is only read, and so may be another user's or on a read-only file system. */
bool step_run(const struct step *step, struct error *err);

/* For a step that has just run, and whose files have gained or lost hard links since. It spares the
 * next check the reading. */
void step_vouch(const struct step *step);

struct step_file {
    const char *path; /* from `dir` */
    struct digest sha256;
};

struct step_files VEC(struct step_file);

/* What the record says of a step that has just run, in the order of the paths. */
bool step_list(struct arena *arena, const struct step *step, struct step_files *out,
               struct error *err);

/* Makes it STEP_ABSENT. */
bool step_forget(const struct step *step, struct error *err);

#endif
