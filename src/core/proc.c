#include "core/proc.h"

#include "core/file.h"
#include "core/log.h"
#include "core/offline.h"
#include "core/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUOTED_OUTPUT_MAX = 1500 };

/* Runs in the child, and returns only if the program could not be started. */
static void become(const char *program, const struct proc_spec *spec, int out_fd, int err_fd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    if (spec->offline && !offline_enter())
        return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    int in_fd = open(spec->input ? spec->input : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (in_fd < 0 || dup2(in_fd, STDIN_FILENO) < 0 ||
        (out_fd >= 0 && dup2(out_fd, STDOUT_FILENO) < 0) ||
        (err_fd >= 0 && dup2(err_fd, STDERR_FILENO) < 0) ||
        (spec->own_group && setpgid(0, 0) != 0) || (spec->cwd && chdir(spec->cwd) != 0))
        return;
    execve(program, (char *const *)spec->argv, spec->env ? (char *const *)spec->env : environ);
}

static int wait_for(pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

/* Returns 0, or the errno that stopped it. The child reports that through a close-on-exec pipe. */
static int start(const char *program, const struct proc_spec *spec, int out_fd, int err_fd,
                 pid_t *pid)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    *pid = fork();
    if (*pid == 0) {
        become(program, spec, out_fd, err_fd);
        int errnum = errno;
        file_write_all(report[1], &errnum, sizeof errnum);
        _exit(127);
    }
    int errnum = *pid < 0 ? errno : 0;
    close(report[1]);
    while (read(report[0], &errnum, sizeof errnum) < 0 && errno == EINTR)
        continue;
    close(report[0]);
    if (errnum && *pid > 0)
        wait_for(*pid);
    return errnum;
}

bool proc_spawn(const struct proc_spec *spec, int out_fd, int err_fd, pid_t *pid, struct error *err)
{
    SCRATCH(scratch);
    const char *name = spec->argv[0];
    const char *program = strchr(name, '/') ? name : proc_find(scratch, name);
    log_debug("$ %s", proc_describe(scratch, spec->argv));
    *pid = -1;
    int errnum = program ? start(program, spec, out_fd, err_fd, pid) : ENOENT;
    if (errnum == 0)
        return true;
    errno = errnum;
    error_errno(err, "cannot run %s", name);
    if (errnum == EAGAIN)
        error_hint(err, "you are at the limit on processes (ulimit -u): run fewer jobs at once");
    return false;
}

void proc_decode_status(int wait_status, struct proc_result *result)
{
    result->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    result->status = result->signal ? 128 + result->signal : WEXITSTATUS(wait_status);
}

/* Reads both pipes to their ends. False if `timeout_s` passed first. */
static bool drain(int out_fd, int err_fd, unsigned timeout_s, struct buf texts[2])
{
    struct pollfd pipes[2] = {{.fd = out_fd, .events = POLLIN}, {.fd = err_fd, .events = POLLIN}};
    double deadline = clock_seconds() + timeout_s;
    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        if (timeout_s && clock_seconds() > deadline)
            return false;
        if (poll(pipes, 2, timeout_s ? 100 : -1) <= 0)
            continue;
        for (int i = 0; i < 2; i++) {
            if (!pipes[i].revents)
                continue;
            char piece[1 << 14];
            ssize_t len = read(pipes[i].fd, piece, sizeof piece);
            if (len > 0)
                buf_add(&texts[i], piece, (size_t)len);
            else if (len == 0 || errno != EINTR)
                pipes[i].fd = -1;
        }
    }
    return true;
}

bool proc_run(struct arena *arena, const struct proc_spec *spec, struct proc_result *result,
              struct error *err)
{
    *result = (struct proc_result){0};
    int out[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t pid = -1;
    bool ok = pipe2(out, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0
                  ? proc_spawn(spec, out[1], errors[1], &pid, err)
                  : error_errno(err, "cannot run %s", spec->argv[0]);
    close(out[1]);
    close(errors[1]);

    struct buf texts[2] = {{.arena = arena}, {.arena = arena}};
    if (ok) {
        result->timed_out = !drain(out[0], errors[0], spec->timeout_s, texts);
        if (result->timed_out)
            kill(spec->own_group ? -pid : pid, SIGKILL);
        proc_decode_status(wait_for(pid), result);
    }
    close(out[0]);
    close(errors[0]);
    result->out = buf_text(&texts[0]);
    result->errors = buf_text(&texts[1]);
    return ok;
}

bool proc_check(struct arena *arena, const struct proc_spec *spec, struct proc_result *result,
                struct error *err)
{
    if (!proc_run(arena, spec, result, err))
        return false;
    const char *name = path_base(spec->argv[0]);
    if (result->timed_out)
        error_set(err, "%s did not finish in %u s", name, spec->timeout_s);
    else if (result->signal)
        error_set(err, "%s was ended by a signal: %s", name, strsignal(result->signal));
    else if (result->status)
        error_set(err, "%s failed with status %d", name, result->status);
    else
        return true;
    const char *output = str_trim(arena, result->errors[0] ? result->errors : result->out);
    size_t len = strlen(output);
    return error_why(err, "%s", output + (len > QUOTED_OUTPUT_MAX ? len - QUOTED_OUTPUT_MAX : 0));
}

char *proc_find(struct arena *arena, const char *name)
{
    const char *path = str_env("PATH");
    struct strvec dirs = str_split(arena, path ? path : "/usr/bin:/bin", ":");
    strvec_each (dir, &dirs) {
        const char *program = path_join(arena, dir, name);
        if (access(program, X_OK) == 0 && !file_is_dir(program))
            return path_absolute(arena, program);
    }
    return NULL;
}

static bool changes_variable(const char *const *changes, const char *entry)
{
    size_t len = strcspn(entry, "=");
    for (; *changes; changes++)
        if (strcspn(*changes, "=") == len && memcmp(*changes, entry, len) == 0)
            return true;
    return false;
}

const char *const *proc_env_with(struct arena *arena, const char *const *changes)
{
    static const char *const empty[] = {NULL};
    struct strvec env = {0};
    for (char **entry = environ; *entry; entry++)
        if (!changes_variable(changes, *entry))
            vec_push(arena, &env, *entry);
    for (; *changes; changes++)
        if (strchr(*changes, '=') && !changes_variable(changes + 1, *changes))
            vec_push(arena, &env, *changes);
    return env.len ? env.items : empty;
}

char *proc_describe(struct arena *arena, const char *const *argv)
{
    struct strvec words = {0};
    for (; *argv; argv++)
        vec_push(arena, &words, str_shell_quote(arena, *argv));
    return strvec_join(arena, &words, " ");
}

/* When fabuild dies, even of SIGKILL, the kernel sends SIGTERM to its children, but not to theirs.
 */
#define KEEPER "trap 'kill -s KILL 0' TERM; \"$@\" & wait $!"

bool proc_spawn_logged(struct proc_spec spec, int log, pid_t *pid, struct error *err)
{
    SCRATCH(scratch);
    struct strvec argv = {0};
    strvec_add(scratch, &argv, "/bin/sh", "-c", KEEPER, "sh");
    strvec_extend(scratch, &argv, spec.argv);
    dprintf(log, "$ %s\n", proc_describe(scratch, spec.argv));
    spec.argv = argv.items;
    spec.own_group = true;
    return proc_spawn(&spec, log, log, pid, err);
}
