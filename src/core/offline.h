/* Keeps other people's builds off the network, in a network namespace of their own. */
#ifndef CORE_OFFLINE_H
#define CORE_OFFLINE_H

#include <stdbool.h>

/* Whether the kernel lets this user have one. */
bool offline_is_possible(void);

/* For a process with one thread: leaves it only a loopback interface of its own. */
bool offline_enter(void);

#define OFFLINE_HINT                                                                               \
    "a build may not download, and has no network: list that file under \"sources\", have a "      \
    "recipe stop the download, or put a wheel of the package into \"python.find_links\""

#endif
