/* What each CUDA release can do and what it needs. Needs only libc. */
#ifndef TARGET_COMPAT_H
#define TARGET_COMPAT_H

#include "target/sm.h"

enum {
    COMPAT_MIN_SM = 75, /* the oldest GPU that the kernels run on */
    COMPAT_MIN_BF16_SM = 80,
    COMPAT_MIN_GCC = 7, /* the kernels are C++17 */
};

#define COMPAT_OLDEST_GLIBC "2.17"
#define COMPAT_FIRST_CONDA_CUDA "12.0"

struct cuda_release {
    const char *version;      /* "12.4" */
    int max_gcc;              /* the newest GCC major that nvcc accepts */
    const char *own_driver;   /* the oldest driver that takes its PTX */
    const char *min_driver;   /* the oldest driver that takes its cubins */
    const char *broken_glibc; /* from this glibc on, the headers clash with CUDA's; or NULL */
};

/* Oldest first; ends with a NULL version. */
extern const struct cuda_release cuda_releases[];

/* The release for "12.4" or "12.4.131", or NULL if it is not in the table. */
const struct cuda_release *compat_cuda(const char *version);
/* The oldest driver that runs cubins from any release of that CUDA major, or NULL if unknown. */
const char *compat_min_driver(const char *cuda);

/* Whether `driver`, which may be as vague as "525", can be `needed` or newer. */
bool compat_driver_reaches(const char *driver, const char *needed);

/* The newest conda-forge sysroot that is not above `glibc`, or NULL if all are. */
const char *compat_sysroot(const char *glibc);

#endif
