#include "core/ticker.h"

#include "core/file.h"
#include "core/log.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopping = PTHREAD_COND_INITIALIZER;
static pthread_t thread;
static bool running, is_paused;

static void *tick(void *unused)
{
    pthread_mutex_lock(&mutex);
    while (running) {
        struct timespec next = {.tv_sec = time(NULL) + 1, .tv_nsec = 500L * 1000 * 1000};
        if (pthread_cond_timedwait(&stopping, &mutex, &next) != 0 && !is_paused)
            progress_tick(dir_size);
    }
    pthread_mutex_unlock(&mutex);
    return unused;
}

/* Signals are the main thread's to take. */
bool ticker_start(void)
{
    sigset_t all, before;
    progress_clear();
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    running = true;
    bool started = pthread_create(&thread, NULL, tick, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void ticker_stop(const bool *started)
{
    pthread_mutex_lock(&mutex);
    running = false;
    pthread_cond_signal(&stopping);
    pthread_mutex_unlock(&mutex);
    if (*started)
        pthread_join(thread, NULL);
    progress_clear();
}

void ticker_pause(bool paused)
{
    pthread_mutex_lock(&mutex);
    is_paused = paused;
    pthread_mutex_unlock(&mutex);
    progress_clear();
}
