/* Python requirements, read as far as fabuild needs to. pip does the rest. */
#ifndef PROJECT_REQUIREMENT_H
#define PROJECT_REQUIREMENT_H

#include "core/error.h"
#include "core/str.h"

struct requirement {
    const char *name;      /* in normal form: "flash-attn"; "" if only its files can tell */
    const char *specifier; /* ">=2.1,<3"; "" if there is none */
    const char *location;  /* the URL or path of its file; NULL if an index has it */
    bool conditional;      /* it has a marker, and so may not apply */
    struct strvec hashes;  /* the SHA-256s that --hash allows; empty allows any */
    const char *text;      /* the whole of it, with extras, location and marker */
    const char *where;     /* for messages: "requirements.txt:3" */
    const char *git, *ref; /* the parts of "git+URL@REF"; NULL for what it lacks */
};

struct requirement_list VEC(struct requirement);

/* Reads "name[extras] specifier ; marker", "name @ URL", or the URL or path of a package's file,
 * repository or folder. The error does not name `where`. */
bool requirement_parse(struct arena *arena, const char *text, const char *where,
                       struct requirement *out, struct error *err);

/* The first with that name, or NULL. */
const struct requirement *requirement_find(const struct requirement_list *list, const char *name);

/* For the end of an error: each line with its place, under a heading. Empty if there are none. */
const char *requirements_unmet(struct arena *arena, const struct requirement_list *lines);

/* Adds that to a solver's complaint, for the lines whose packages it speaks of. Returns false. */
bool requirements_blame(struct arena *arena, const struct requirement_list *lines,
                        struct error *err);

/* With each ${VARIABLE} that is set replaced, as pip does in a requirements file. */
const char *requirement_expand(struct arena *arena, const char *text);

/* The numbers in "==2.6.0", "==2.6.0+cu124" or "==2.6.*", if it surely applies; else NULL. */
const char *requirement_pin(struct arena *arena, const struct requirement *requirement);

/* "Flash_Attn" gives "flash-attn". */
char *requirement_normal_name(struct arena *arena, const char *name);

/* The folder that it names, as it is written, or NULL. */
const char *requirement_folder(struct arena *arena, const struct requirement *requirement);

/* Whether a file's name is that of a wheel or a source package. */
bool requirement_is_package_file(const char *file);

/* False only if `specifier` rules out every release of a series such as "2.6". */
bool specifier_allows_series(struct arena *arena, const char *specifier, const char *series);

/* Lines that cannot be taken, to be reported all at once. */
struct refusals {
    struct strvec lines; /* what is wrong with each, and where */
    struct error *first; /* in full */
};

void refusals_add(struct arena *arena, struct refusals *refusals, const struct error *err);
/* Fails if there are any. */
bool refusals_check(struct arena *arena, const struct refusals *refused, struct error *err);

#endif
