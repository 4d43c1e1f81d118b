/* Python indexes, through their own client: the locked interpreter's pip, which already knows the
 * site's mirror, proxy and credentials. The caller must keep other processes from fetching into the
 * same store. */
#ifndef STORE_SOURCES_PIP_H
#define STORE_SOURCES_PIP_H

#include "store/sources/source.h"

struct pip {
    struct arena *arena;
    const struct store *store;
    const struct manifest *manifest;
    const char *python;
    const struct fetch *fetch;
    struct artifacts earlier; /* those of its packages that are kept where they fit */
    struct strvec stubs;      /* "NAME @ URL" for each package that no index is to supply */
    struct strvec settings;   /* changes to its environment */
    size_t slot;              /* tells apart those that run at one time */
};

bool pip_open(const struct fetch *fetch, struct pip *out, struct error *err);

/* Drops what pip downloaded in order to resolve. A link with no hash may have new content since. */
bool pip_forget(const struct pip *pip, struct error *err);

/* The line of the stub for that package, or NULL. It meets any version that is asked for. */
const char *pip_stub(const struct pip *pip, const char *name);

/* The manifest's indexes and options, as lines of a requirements file. */
struct strvec pip_option_lines(const struct pip *pip);
/* The names or hosts that such lines give an option. */
struct strvec pip_option_values(struct arena *arena, const struct strvec *lines,
                                const char *option);

/* Lines, as requirements files have them. */
struct pip_request {
    struct strvec requirements, constraints;
    bool no_deps;
};

/* The files that meet the request on the manifest's nodes, sorted by name. A stub stands for
 * the package that the attention recipe supplies. */
bool pip_resolve(const struct pip *pip, const struct pip_request *request, struct artifacts *out,
                 struct error *err);

/* Brings exactly these files into the store. */
bool pip_download(const struct pip *pip, const struct artifacts *dists, struct error *err);

#endif
