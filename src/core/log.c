#include "core/log.h"

#include "core/str.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 24 };
static const double BAR_INTERVAL_S = 0.1, QUIET_S = 2, LINE_INTERVAL_S = 15;

static enum log_level current_level = LOG_NORMAL;

/* Guarded by the lock of stderr. */
static struct {
    struct progress latest; /* its label is NULL if there is none */
    char watched[PATH_MAX];
    double spoken, shown; /* when the last line was logged, and when anything was last written */
    bool bar_on_screen;
} state;

static void erase_bar(void)
{
    if (state.bar_on_screen)
        fputs("\r\033[K", stderr);
    state.bar_on_screen = false;
}

void log_set_level(enum log_level level)
{
    current_level = level;
}

/* The line goes out in one write, so that processes sharing a log don't mix theirs. */
static void log_line(enum log_level level, const char *format, va_list args)
{
    if (level > current_level)
        return;
    SCRATCH(scratch);
    const char *text = str_vformat(scratch, format, args);
    flockfile(stderr);
    erase_bar();
    state.spoken = state.shown = clock_seconds();
    fputs(str_format(scratch, "%s%s\n", level == LOG_QUIET ? "warning: " : "", text), stderr);
    funlockfile(stderr);
}

#define DEFINE_LOGGER(name, level)                                                                 \
    void name(const char *format, ...)                                                             \
    {                                                                                              \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        log_line(level, format, args);                                                             \
        va_end(args);                                                                              \
    }

DEFINE_LOGGER(log_warn, LOG_QUIET)
DEFINE_LOGGER(log_info, LOG_NORMAL)
DEFINE_LOGGER(log_debug, LOG_VERBOSE)

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct progress progress_start(const char *label, uint64_t total, bool bytes)
{
    struct progress progress = {label, total, bytes, .started = clock_seconds()};
    flockfile(stderr);
    state.latest = progress;
    state.watched[0] = '\0';
    if (state.shown == 0)
        state.shown = progress.started;
    funlockfile(stderr);
    return progress;
}

static void add_amount(struct buf *line, const struct progress *progress, uint64_t amount)
{
    if (progress->bytes)
        buf_puts(line, str_bytes(line->arena, amount));
    else
        buf_printf(line, "%llu", (unsigned long long)amount);
}

static void add_time(struct buf *line, double seconds, const char *words)
{
    buf_printf(line, ", %ld:%02ld %s", (long)seconds / 60, (long)seconds % 60, words);
}

static void describe(struct buf *line, const struct progress *progress, uint64_t done, bool bar)
{
    double spent = state.shown - progress->started;
    double fraction = done < progress->total ? (double)done / (double)progress->total : 1;
    buf_printf(line, "%s ", progress->label);
    if (bar && progress->total) {
        buf_puts(line, "[");
        for (int i = 0; i < BAR_WIDTH; i++)
            buf_puts(line, i < (int)(fraction * BAR_WIDTH) ? "#" : "-");
        buf_puts(line, "] ");
    }
    add_amount(line, progress, progress->total && fraction == 1 ? progress->total : done);
    if (progress->total) {
        buf_puts(line, " of ");
        add_amount(line, progress, progress->total);
    }
    if (fraction > 0 && fraction < 1)
        add_time(line, spent * (1 - fraction) / fraction + 1, "left");
    else
        add_time(line, spent, "so far");
}

static void show(uint64_t arrived)
{
    double now = clock_seconds();
    if (current_level == LOG_QUIET || now - state.shown < BAR_INTERVAL_S)
        return;
    bool bar = isatty(STDERR_FILENO) && !str_eq(str_env("TERM"), "dumb");
    if (!bar && now - state.shown < LINE_INTERVAL_S)
        return;
    state.shown = now;

    SCRATCH(scratch);
    struct buf line = {.arena = scratch};
    if (state.latest.label) {
        describe(&line, &state.latest, state.latest.done + arrived, bar);
    } else {
        buf_puts(&line, "working");
        add_time(&line, now - state.spoken, "so far");
    }
    fprintf(stderr, bar ? "\r%s\033[K" : "%s\n", buf_text(&line));
    state.bar_on_screen = bar;
}

void progress_update(struct progress *progress, uint64_t done)
{
    flockfile(stderr);
    progress->done = done;
    state.latest = *progress;
    state.watched[0] = '\0';
    if (clock_seconds() - progress->started >= BAR_INTERVAL_S)
        show(0);
    funlockfile(stderr);
}

void progress_add(struct progress *progress, uint64_t amount)
{
    flockfile(stderr);
    progress_update(progress, progress->done + amount);
    funlockfile(stderr);
}

void progress_watch(struct progress *progress, const char *folder)
{
    flockfile(stderr);
    state.latest = *progress;
    snprintf(state.watched, sizeof state.watched, "%s", folder);
    funlockfile(stderr);
}

void progress_tick(uint64_t (*size_of)(const char *folder))
{
    flockfile(stderr);
    if (state.latest.label || clock_seconds() - state.spoken >= QUIET_S)
        show(*state.watched ? size_of(state.watched) : 0);
    funlockfile(stderr);
}

void progress_clear(void)
{
    flockfile(stderr);
    erase_bar();
    state.latest.label = NULL;
    state.spoken = clock_seconds();
    if (state.shown == 0)
        state.shown = state.spoken;
    funlockfile(stderr);
}
