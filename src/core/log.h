/* What the user is told along the way, on standard error. Results go to standard output. */
#ifndef CORE_LOG_H
#define CORE_LOG_H

#include "core/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum log_level { LOG_QUIET, LOG_NORMAL, LOG_VERBOSE };

/* There is one standard error, so the level is process-wide. */
void log_set_level(enum log_level level);

/* One line each; the newline is added. */
void log_warn(const char *format, ...) PRINTF_LIKE(1);  /* always, after "warning: " */
void log_info(const char *format, ...) PRINTF_LIKE(1);  /* unless -q */
void log_debug(const char *format, ...) PRINTF_LIKE(1); /* with -v */

/* Seconds on a monotonic clock. */
double clock_seconds(void);

/* A bar with the time left on a terminal; elsewhere, a line now and then. Logging while one is
 * shown is fine, and so is any thread. */
struct progress {
    const char *label; /* a literal */
    uint64_t total;    /* 0 if unknown; may be changed between updates */
    bool bytes;        /* show amounts as sizes, not counts */
    double started;
    uint64_t done;
};

struct progress progress_start(const char *label, uint64_t total, bool bytes);
/* Cheap: call them as often as you like. */
void progress_update(struct progress *progress, uint64_t done);
void progress_add(struct progress *progress, uint64_t amount);
/* Until the next update, the bytes under `folder`, which another program fills, count as done too.
 */
void progress_watch(struct progress *progress, const char *folder);
/* Takes the bar off the screen. */
void progress_clear(void);
/* For core/ticker.h. */
void progress_tick(uint64_t (*size_of)(const char *folder));

#endif
