#include "build/ptxas.h"
#include "cli/commands.h"
#include "diagnose/explain.h"
#include "format/json.h"

struct totals {
    size_t cached;
    uint64_t cpu_ms, peak_bytes; /* of the units that this run built */
};

static struct totals add_up(const struct compile_report *report)
{
    struct totals totals = {0};
    vec_each (unit, &report->units) {
        const struct unit_result *result = &unit->result;
        totals.cached += result->cached;
        if (result->cached)
            continue;
        totals.cpu_ms += result->cpu_ms;
        if (result->peak_bytes > totals.peak_bytes)
            totals.peak_bytes = result->peak_bytes;
    }
    return totals;
}

static void put_costs(struct json_writer *json, uint64_t cpu_ms, uint64_t peak_bytes)
{
    json_put_double(json, "cpu_seconds", (double)cpu_ms / 1000);
    json_put_int(json, "peak_bytes", (int64_t)peak_bytes);
}

static void put_unit(struct arena *arena, struct json_writer *json, const struct unit_report *unit)
{
    const struct unit_result *result = &unit->result;
    json_begin_object(json, NULL);
    json_put_string(json, "name", unit->name);
    json_put_string(json, "tool", tool_name(unit->tool));
    json_put_string(json, "key", unit->key.hex);
    json_put_bool(json, "cached", result->cached);
    json_put_bool(json, "retried", result->retried);
    put_costs(json, result->cpu_ms, result->peak_bytes);
    struct ptxas_report ptxas = ptxas_read_log(arena, result->log);
    if (ptxas.registers > 0) {
        json_put_int(json, "registers", ptxas.registers);
        if (unit->launch.threads > 0)
            json_put_int(json, "threads", unit->launch.threads);
        json_put_int(json, "shared_bytes", (int64_t)ptxas.shared_bytes + unit->launch.shared_bytes);
        json_put_int(json, "stack_bytes", ptxas.stack_bytes);
        json_put_int(json, "spill_store_bytes", ptxas.spill_store_bytes);
        json_put_int(json, "spill_load_bytes", ptxas.spill_load_bytes);
        json_put_strings(json, "warnings", &ptxas.warnings);
    }
    json_put_string(json, "log", unit->log_path);
    json_end(json);
}

static void print_json(struct arena *arena, const struct compile_report *report)
{
    struct totals totals = add_up(report);
    struct strvec sms = sm_format_list(arena, &report->outputs.sm);
    struct json_writer json = json_document(arena);
    json_put_strings(&json, "sm", &sms);
    json_put_string(&json, "cuda", report->outputs.cuda_version);
    json_put_string(&json, "gcc", report->outputs.gcc_version);
    json_put_string(&json, "library", report->outputs.library);
    json_put_int(&json, "jobs", report->jobs.count);
    json_put_int(&json, "built", (int64_t)(report->units.len - totals.cached));
    json_put_int(&json, "cached", (int64_t)totals.cached);
    put_costs(&json, totals.cpu_ms, totals.peak_bytes);
    json_begin_array(&json, "units");
    vec_each (unit, &report->units)
        put_unit(arena, &json, unit);
    json_end(&json);
    json_begin_array(&json, "packages");
    vec_each (built, &report->outputs.built) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", built->name);
        json_put_string(&json, "path", built->path);
        json_put_bool(&json, "cached", !strvec_has(&report->packages, built->name));
        json_end(&json);
    }
    json_print(&json);
}

char *cli_compile_summary(struct arena *arena, const struct compile_report *report)
{
    struct totals totals = add_up(report);
    size_t count = report->units.len;
    struct buf text = {.arena = arena};
    if (report->packages.len > 0)
        buf_printf(&text, "built %s; ", strvec_join(arena, &report->packages, ", "));
    if (totals.cached == count)
        buf_printf(&text, "all %zu units were in the cache", count);
    else
        buf_printf(&text, "compiled %zu of %zu units in %.0f CPU-seconds; the largest took %s",
                   count - totals.cached, count, (double)totals.cpu_ms / 1000,
                   str_bytes(arena, totals.peak_bytes));
    return buf_text(&text);
}

bool cli_compile_options(const struct call *call, struct compile_options *out, struct error *err)
{
    struct job_request *request = arena_alloc(call->arena, 1, sizeof *request);
    *out = (struct compile_options){.arch = cli_values(call, "arch"),
                                    .batch = job_flags_given(call) ? request : NULL,
                                    .worker = cli_has(call, "worker")};
    if (out->batch && out->worker) {
        error_usage(err, "--worker runs here, so it does not go with --slurm or --scheduler");
        return error_hint(err, "run it in a job of your own, or leave it out");
    }
    return cli_count(call, "jobs", JOBS_MAX, &out->jobs, err) && job_flags_read(call, request, err);
}

bool cli_compile(struct arena *arena, const struct manifest *manifest,
                 const struct compile_options *options, struct compile_report *report,
                 struct error *err)
{
    return compile_run(arena, manifest, options, report, err) ||
           (report->failed_log && explain_failure(report->failed_log, err));
}

static bool run(const struct call *call, struct error *err)
{
    struct compile_options options;
    struct manifest manifest;
    struct compile_report report;
    if (!cli_compile_options(call, &options, err) ||
        !manifest_load(call->arena, cli_manifest_path(call), &manifest, err) ||
        !cli_compile(call->arena, &manifest, &options, &report, err))
        return false;
    if (compile_is_dry_run(&options))
        return true;
    if (!options.worker && !pack_prepare(call->arena, &manifest, err))
        return false;
    if (cli_has(call, "json"))
        print_json(call->arena, &report);
    else
        puts(cli_compile_summary(call->arena, &report));
    return true;
}

const struct command command_compile = {
    .name = "compile",
    .rest = "SCHEDULER FLAGS",
    .summary = "build the recipes; needs no GPU and no network",
    .details = "Every unit is cached, so an interrupted build goes on where it was.",
    .flags = (const struct flag[]){COMPILE_FLAGS,
                                   {"worker", 0, NULL,
                                    "lend this machine to a compile of the same project and cache"},
                                   FLAG_JSON,
                                   {0}},
    .page = "compile.md",
    .run = run,
};
