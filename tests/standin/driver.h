/* The fake libcuda.so.1: what its two files share, and what it tells a test. */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

enum { STANDIN_LOG_MAX = 32, STANDIN_RANK_MAX = 5 };

struct standin_launch {
    const char *symbol;
    int device;
    unsigned threads, cluster, shared_bytes;
    void *stream;
    bool programmatic; /* it may start before the kernel ahead of it has ended */
};

struct standin_map {
    const void *address;
    uint32_t rank;
    uint64_t sizes[STANDIN_RANK_MAX], strides[STANDIN_RANK_MAX]; /* strides in bytes */
};

/* One thread's calls. Zero it to start again. */
struct standin_log {
    int calls;
    int fail_at;        /* set by a test: the call with this number fails, counting from 1 */
    const char *failed; /* the function that then did */
    int modules;        /* loaded */
    int pushed;         /* contexts, less those popped */
    int launch_count, map_count;
    struct standin_launch launches[STANDIN_LOG_MAX];
    struct standin_map maps[STANDIN_LOG_MAX];
};

struct standin_log *standin_log(void);

struct standin_context {
    int device, sm;
    unsigned shared_per_block;
};

/* Logs a call that needs a current context, and describes that. Returns a CUresult. */
int standin_enter(const char *function, struct standin_context *context);

/* Returns `status`, for which cuGetErrorString then gives the rule that was broken. */
int standin_refuse(int status, const char *rule);

#endif
