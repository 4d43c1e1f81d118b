/* What binaries need of the machine that runs them, and whether a target provides it. Files are
 * only read, never loaded, so they may be for another CPU or come from anywhere. */
#ifndef AUDIT_AUDIT_H
#define AUDIT_AUDIT_H

#include "audit/binary.h"
#include "format/checksums.h"

struct binary_list VEC(struct binary);

/* A zero member is not checked. */
struct audit_target {
    const char *glibc;   /* also limits GLIBCXX and CXXABI, to what systems of that age have */
    const char *cpu;     /* "x86_64" or "aarch64" */
    struct sm_list sms;  /* GPUs that all device code must run on */
    bool needs_gpu_code; /* and some file must have device code */
    /* Every needed library is among the binaries or on every node, and every RPATH is relative
     * to $ORIGIN. */
    bool self_contained;
    const char *os;
    bool allows_spares; /* a package's binaries for other systems, if it has some for this one */
    /* If set, needed libraries are checked too, but those that only a plugin or a desktop has a use
     * for are added here, and a missing one is a violation only once. */
    struct strvec *optional;
    const struct binary_list *beside; /* installed with the binaries; its libraries count too */
    bool checks_torch;                /* `beside` defines every symbol of PyTorch that they need */
};

/* Adds the ELF and PE files in `path`: one such file, a wheel, or a folder that holds any of them.
 */
bool audit_scan(struct arena *arena, const char *path, struct binary_list *binaries,
                struct error *err);

/* Of other people's files, device code is not read, and a damaged one only gets a warning. */
enum audit_origin { AUDIT_OWN, AUDIT_FOREIGN };

/* Like audit_scan for `part` of the folder `root`, which may be absent or hold no binary. Files
 * are named from `root`. */
bool audit_collect(struct arena *arena, const char *root, const char *part,
                   enum audit_origin origin, struct binary_list *binaries, struct error *err);

/* The same for other people's `files`, sorted by path. It reads only those that `memo` does not
 * have with that hash. */
bool audit_collect_once(struct arena *arena, const char *root, const struct sums *files,
                        const char *memo, struct binary_list *binaries, struct error *err);

/* One line for each violation. None is a pass. */
struct strvec audit_violations(struct arena *arena, const struct binary_list *binaries,
                               const struct audit_target *target);

/* Fails with an error that lists the violations, if there are any. */
bool audit_require(const struct binary_list *binaries, const struct audit_target *target,
                   struct error *err);

#endif
