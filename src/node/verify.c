#include "node/verify.h"

#include "node/half.h"
#include "node/loss_check.h"
#include "node/programs.h"
#include "node/signature.h"

enum { NAMED_IN_ERROR = 6 };

/* What the steps share. Each sets `detail` when it passes. */
struct session {
    struct arena *arena;
    const char *root;
    const struct verify_options *options;
    struct verify_report *report;
    struct needs needs;
    struct library library;
    struct driver driver;
    struct programs programs;
    const struct recipe_check *recipe; /* the one to run */
    const char *detail;
    const struct error *failure; /* the first */
    bool stopped;                /* a check failed that the later ones depend on */
};

#ifndef _WIN32
static bool check_signature(struct session *s, struct error *err)
{
    return signature_check(s->arena, s->root, s->options->signer, &s->detail, err);
}
#endif

static bool check_files(struct session *s, struct error *err)
{
    if (!(s->options->signer ? integrity_check_strictly
                             : integrity_check)(s->arena, s->root, &s->report->files, err) ||
        !needs_read(s->arena, s->root, &s->needs, err))
        return false;
    s->report->bundle = s->needs.name;
    s->programs = programs_prepare(s->arena, s->root, &s->needs, s->options->python);
    s->detail = str_format(s->arena, "%zu match SHA256SUMS", s->report->files.listed);
    return true;
}

static bool check_system(struct session *s, struct error *err)
{
    if (!fit_system(&s->needs, err))
        return false;
    s->detail = node_glibc()
                    ? str_format(s->arena, "%s; the bundle needs %s", node_glibc(), s->needs.glibc)
                    : node_system.os;
    return true;
}

static bool check_cpu(struct session *s, struct error *err)
{
    s->detail = node_cpu(s->arena);
    return fit_cpu(&s->needs, s->detail, err);
}

static bool check_library(struct session *s, struct error *err)
{
    struct kernel_list kernels;
    if (!library_open(s->root, &s->library, err) ||
        !library_kernels(s->arena, &s->library, FABATTN_ANY_DEVICE, &kernels, err))
        return false;
    struct strvec sms = sm_format_list(s->arena, &s->needs.sms);
    s->detail = str_format(s->arena, "loads; %zu kernels for SM %s", kernels.len,
                           strvec_join(s->arena, &sms, ", "));
    return true;
}

static bool check_driver(struct session *s, struct error *err)
{
    if (!driver_open(s->arena, &s->driver, err))
        return false;
    s->detail = str_format(s->arena, "%s (CUDA %s); the bundle needs %s",
                           s->driver.version ? s->driver.version : "version unknown",
                           s->driver.cuda, s->needs.min_driver);
    return fit_driver(&s->needs, &s->driver, err);
}

static bool check_sms(struct session *s, struct error *err)
{
    struct strvec kinds = {0};
    vec_each (gpu, &s->driver.gpus) {
        const char *kind =
            str_format(s->arena, "%s (%s)%s", sm_format(s->arena, (struct sm){.number = gpu->sm}),
                       gpu->name, fit_has_cubin(&s->needs, gpu) ? "" : " through PTX");
        if (!fit_gpu(&s->needs, &s->driver, gpu, err))
            return false;
        strvec_add_once(s->arena, &kinds, kind);
    }
    s->detail = strvec_join(s->arena, &kinds, ", ");
    return true;
}

static bool check_python(struct session *s, struct error *err)
{
    return programs_check_python(&s->programs, s->options->no_gpu, &s->detail, err);
}

static bool check_recipe(struct session *s, struct error *err)
{
    return programs_check_recipe(&s->programs, s->recipe, &s->detail, err);
}

struct totals {
    size_t kernels, failed, named;
    int cases;
    double worst;
    struct buf failures;
};

static void add_up(const struct gpu_result *result, struct totals *totals)
{
    vec_each (kernel, &result->kernels) {
        totals->kernels++;
        totals->cases += kernel->cases;
        totals->failed += kernel->failure != NULL;
        totals->worst = kernel->worst > totals->worst ? kernel->worst : totals->worst;
        if (kernel->failure && !kernel->cut_short && totals->named++ < NAMED_IN_ERROR)
            buf_printf(&totals->failures, "GPU %d, %s %s, %s\n", result->gpu.ordinal,
                       kernel->info.name, half_name(kernel->info.dtype), kernel->failure);
    }
}

static bool hint_at_wrong_kernel(struct error *err)
{
    return error_hint(err, "do not use the bundle on this node. If it passes on others, suspect "
                           "this GPU; if not, report the output of: verify --json");
}

static bool check_kernels(struct session *s, struct error *err)
{
    struct gpu_results *gpus = &s->report->gpus;
    struct totals totals = {.failures = {.arena = s->arena}};
    if (!numerics_check(s->arena, &s->library, &s->driver, gpus, err))
        return false;
    vec_each (gpu, gpus)
        add_up(gpu, &totals);
    s->detail = str_format(s->arena,
                           "%zu on %zu GPU%s agree with float64 in %d runs; "
                           "the largest error is %.0f%% of its bound",
                           totals.kernels, gpus->len, gpus->len == 1 ? "" : "s", totals.cases,
                           100 * totals.worst);
    if (totals.failed == 0)
        return true;
    error_set(err, "%zu of %zu kernels did not pass", totals.failed, totals.kernels);
    error_why(err, "%s", buf_text(&totals.failures));
    return hint_at_wrong_kernel(err);
}

static bool check_loss(struct session *s, struct error *err)
{
    double worst = 0;
    for (size_t i = 0; i < s->driver.gpus.len; i++)
        if (!loss_check(&s->library, &s->driver.gpus.items[i], &worst, err))
            return hint_at_wrong_kernel(err);
    s->detail = str_format(
        s->arena, "cross-entropy agrees with float64; the largest error is %.0f%% of its bound",
        100 * worst);
    return true;
}

enum {
    NEEDS_GPU = 1 << 0,
    NEEDS_PYTHON = 1 << 1,
    STANDS_ALONE = 1 << 2, /* nothing later depends on it */
};

static const char *reason_to_skip(const struct session *s, unsigned traits)
{
    if (s->stopped)
        return "not checked: an earlier check failed";
    if (traits & NEEDS_GPU && s->options->no_gpu)
        return "not checked: --no-gpu";
    if (traits & NEEDS_PYTHON && !s->programs.python)
        return "not checked: give --python an interpreter that has the bundle's wheels";
    return NULL;
}

static void step(struct session *s, const char *name,
                 bool (*run)(struct session *s, struct error *err), unsigned traits)
{
    struct error *err = arena_alloc(s->arena, 1, sizeof *err);
    struct check check = {name, CHECK_SKIPPED, reason_to_skip(s, traits), NULL};
    if (!check.detail)
        check = run(s, err) ? (struct check){name, CHECK_PASSED, s->detail, NULL}
                            : (struct check){name, CHECK_FAILED, err->what, err};
    vec_push(s->arena, &s->report->checks, check);
    s->failure = s->failure ? s->failure : check.error;
    s->stopped |= check.error && !(traits & STANDS_ALONE);
}

/* Other programs go before the kernels, because a GPU in exclusive mode serves one process, and
 * this one holds it from the first kernel on. */
static void run_steps(struct session *s)
{
#ifndef _WIN32
    if (s->options->signer)
        step(s, "signature", check_signature, 0);
#endif
    step(s, "files", check_files, 0);
    bool attention = s->needs.attention || s->stopped;
    step(s, node_glibc() ? "glibc" : "os", check_system, 0);
    step(s, "cpu", check_cpu, 0);
    if (attention)
        step(s, "library", check_library, 0);
    step(s, "driver", check_driver, NEEDS_GPU);
    step(s, "sm", check_sms, NEEDS_GPU);
    if (s->options->python || s->needs.python_mode)
        step(s, "python", check_python, NEEDS_PYTHON | STANDS_ALONE);
    vec_each (check, &s->needs.checks) {
        s->recipe = check;
        step(s, s->recipe->recipe, check_recipe, NEEDS_GPU | STANDS_ALONE);
    }
    if (attention)
        step(s, "kernels", check_kernels, NEEDS_GPU);
    if (s->library.cross_entropy[FABATTN_FORWARD])
        step(s, "loss", check_loss, NEEDS_GPU);
}

bool verify_bundle(struct arena *arena, const char *root, const struct verify_options *options,
                   struct verify_report *report, struct error *err)
{
    struct session session = {.arena = arena, .root = root, .options = options, .report = report};
    *report = (struct verify_report){.node = node_name(arena)};
    run_steps(&session);
    driver_close(&session.driver);
    if (session.failure)
        *err = *session.failure;
    return !session.failure;
}
