#include "core/parallel.h"

#include "core/limits.h"

#include <pthread.h>

struct pool {
    size_t count;
    parallel_task *task;
    void *context;
    pthread_mutex_t mutex; /* guards the rest */
    size_t next;
    bool failed;
    struct error *err;
};

size_t parallel_count(void)
{
    uint64_t cores = limits_here().cores;
    return cores < 1 ? 1 : cores < PARALLEL_MAX ? (size_t)cores : PARALLEL_MAX;
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    struct error err = {0};
    pthread_mutex_lock(&pool->mutex);
    while (!pool->failed && pool->next < pool->count) {
        size_t index = pool->next++;
        pthread_mutex_unlock(&pool->mutex);
        bool ok = pool->task(pool->context, index, &err);
        pthread_mutex_lock(&pool->mutex);
        if (!ok && !pool->failed)
            *pool->err = err;
        pool->failed |= !ok;
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

bool parallel_run(size_t count, parallel_task *task, void *context, struct error *err)
{
    return parallel_run_on(parallel_count(), count, task, context, err);
}

bool parallel_run_on(size_t threads, size_t count, parallel_task *task, void *context,
                     struct error *err)
{
    struct pool pool = {count, task, context, PTHREAD_MUTEX_INITIALIZER, .err = err};
    pthread_t others[PARALLEL_MAX];
    size_t started = 0;
    while (started + 1 < threads && started + 1 < count &&
           pthread_create(&others[started], NULL, work, &pool) == 0)
        started++;
    work(&pool);
    while (started)
        pthread_join(others[--started], NULL);
    return !pool.failed;
}
