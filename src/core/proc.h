/* The one way to run a program: from an argv, never through a shell. */
#ifndef CORE_PROC_H
#define CORE_PROC_H

#include "core/error.h"
#include "core/str.h"

#include <sys/types.h>

/* A child is sent SIGTERM if fabuild dies first. */
struct proc_spec {
    const char *const *argv; /* argv[0] is looked up on fabuild's PATH unless it has a '/' */
    const char *const *env;  /* "NAME=value", NULL-terminated; NULL inherits ours */
    const char *cwd;         /* NULL inherits ours */
    const char *input;       /* the file that it reads; NULL is /dev/null, as always on Windows */
    bool own_group;          /* lead a new process group, for kill(-pid, ...) */
    bool offline;            /* off the network; only if offline_is_possible */
    unsigned timeout_s;      /* proc_run kills it after this long; 0 never does */
};

struct proc_result {
    int status;     /* exit status, or 128 + signal */
    int signal;     /* the signal that ended it, or 0 */
    bool timed_out; /* killed for passing timeout_s */
    char *out;      /* standard output; never NULL */
    char *errors;   /* standard error; never NULL */
};

/* Runs it to the end. Fails only if it could not be run: look at `result->status`. */
bool proc_run(struct arena *arena, const struct proc_spec *spec, struct proc_result *result,
              struct error *err);
/* Like proc_run, but a status other than 0 is a failure that quotes the end of its output. */
bool proc_check(struct arena *arena, const struct proc_spec *spec, struct proc_result *result,
                struct error *err);

/* Starts it with its output on the given descriptors (-1 inherits ours). The caller waits. */
bool proc_spawn(const struct proc_spec *spec, int out_fd, int err_fd, pid_t *pid,
                struct error *err);
/* Fills `status` and `signal` from what waitpid gave. */
void proc_decode_status(int wait_status, struct proc_result *result);

/* The absolute path of a program on PATH, or NULL. */
char *proc_find(struct arena *arena, const char *name);
/* Our environment with `changes` applied: "NAME=value" sets, "NAME" removes; the last wins. */
const char *const *proc_env_with(struct arena *arena, const char *const *changes);
/* The command as a user could type it. For messages and logs. */
char *proc_describe(struct arena *arena, const char *const *argv);

/* Writes the command to `log`, which also gets its output. `*pid` leads a new process group, and
 * exits with the command's status. The program is looked up on the PATH of `spec.env`. */
bool proc_spawn_logged(struct proc_spec spec, int log, pid_t *pid, struct error *err);

#endif
