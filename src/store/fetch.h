/* The one step that may use a network: from a manifest to a lock, a full store and a toolchain. */
#ifndef STORE_FETCH_H
#define STORE_FETCH_H

#include "project/lock_changes.h"
#include "store/store.h"
#include "store/toolchain.h"

struct fetch_options {
    bool locked;                   /* fail rather than write the lock */
    bool update;                   /* resolve again, even if the lock is current */
    struct strvec update_packages; /* move only these */
    bool offline;                  /* fail rather than use a network */
    const char *mirror;            /* a URL or folder with the locked files, or NULL */
};

struct fetch_report {
    struct lock lock;
    struct store store;
    struct toolchain toolchain;
    struct lock_changes changes; /* none for a first lock */
    size_t files, downloaded;    /* how many the lock names, and how many the store lacked */
};

bool fetch_run(struct arena *arena, const struct manifest *manifest,
               const struct fetch_options *options, struct fetch_report *report, struct error *err);

#endif
