#include "core/offline.h"

#include "core/file.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = fd >= 0 && file_write_all(fd, text, strlen(text));
    if (fd >= 0)
        close(fd);
    return ok;
}

/* Anyone but root needs a user namespace too, and keeps their own ids in it. */
static bool enter_as_user(void)
{
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
           write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups);
}

bool offline_enter(void)
{
    if (unshare(CLONE_NEWNET) != 0 && !enter_as_user())
        return false;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
        close(fd);
    }
    return true;
}

/* A child tries, since a kernel may refuse half way, and there is no way back. */
bool offline_is_possible(void)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(!offline_enter());
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}
