#include "cli/commands.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/text.h"
#include "core/version.h"
#include "diagnose/python.h"
#include "project/manifest.h"

#include <string.h>

enum { PYTHON_VERSION_MAX = 1 << 16 };

static bool options_from_python(struct arena *arena, const char *name,
                                struct manifest_options *options, struct error *err)
{
    struct python python;
    if (!python_describe(arena, name, &python, err))
        return false;
    if (python.torch.version && !python.torch.cuda) {
        error_usage(err, "torch %s in %s is not built for CUDA", python.torch.version, python.exe);
        return error_hint(err, "install a CUDA build there, or leave --python out");
    }
    if (!python.torch.version)
        log_warn("%s has no torch to match", python.exe);
    options->python = python.version;
    options->torch = python.torch.version;
    options->torch_cuda = python.torch.cuda;
    return true;
}

/* What a file asks of Python. The manifest's check reports any fault in it. */
static struct requirement asked_by(struct arena *arena, const char *file)
{
    struct manifest scratch = {.dir = "."};
    manifest_add_requirements(arena, &scratch, file, "", IGNORE_ERROR);
    return scratch.python.project.python;
}

/* From the .python-version beside a file, else the file itself, else the pyproject.toml there. */
static bool project_python(struct arena *arena, const char *file, const char **out,
                           struct error *err)
{
    static const char *const preferred[] = {"3.12", "3.13", "3.11", "3.10", "3.14", "3.9"};
    const char *dir = path_dir(arena, file), *pinned = path_join(arena, dir, ".python-version");
    struct requirement python = asked_by(arena, file);
    char *data;
    size_t len;
    struct strvec lines = {0};
    if (file_read(arena, pinned, PYTHON_VERSION_MAX, &data, &len, IGNORE_ERROR))
        lines = str_split(arena, text_to_utf8(arena, data, len).data, "\r\n");
    strvec_each (line, &lines) {
        *out = str_trim(arena, str_ndup(arena, line, strcspn(line, "#")));
        if (version_parts(*out) >= 2 &&
            (!python.name ||
             specifier_allows_series(arena, python.specifier, version_series(arena, *out))))
            return true;
        if (**out)
            log_warn(".python-version has \"%s\", which is no version that the project takes",
                     *out);
    }
    if (!python.name)
        python = asked_by(arena, path_join(arena, dir, "pyproject.toml"));
    const char *pin = python.name ? requirement_pin(arena, &python) : NULL;
    for (size_t i = 0; i < ARRAY_LEN(preferred); i++) {
        *out = pin && version_parts(pin) == 3 ? pin : preferred[i];
        if (!python.name || specifier_allows_series(arena, python.specifier, preferred[i]))
            return true;
    }
    error_usage(err, "the project requires Python %s, and init chooses from 3.9 to 3.14 (%s)",
                python.specifier, python.where);
    return error_hint(err, "allow one of those, or put a later one into a .python-version");
}

static bool options_from_requirements(struct arena *arena, const char *manifest, const char *file,
                                      struct manifest_options *options, struct error *err)
{
    const char *real = path_real(arena, file), *dir = path_real(arena, path_dir(arena, manifest));
    if (!real || file_is_dir(real))
        return error_usage(err, "--requirements takes a file, and %s is none", file);
    const char *inside = dir ? str_after(real, str_format(arena, "%s/", dir)) : NULL;
    /* Any other name could be a package's. */
    options->requirements =
        !inside ? real
        : (str_ends(inside, ".txt") || str_ends(inside, ".yml") || project_file_is(inside)) &&
                *inside != '-'
            ? inside
            : str_format(arena, "./%s", inside);
    return options->python || project_python(arena, real, &options->project_python, err);
}

/* The one that says most comes first. */
static void mention_project(struct arena *arena, const char *dir)
{
    static const char *const names[] = {"uv.lock",          "pylock.toml",      "environment.yml",
                                        "environment.yaml", "requirements.txt", "pyproject.toml"};
    struct strvec seen = {0};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (file_exists(path_join(arena, dir, names[i])))
            vec_push(arena, &seen, names[i]);
    if (seen.len)
        log_info("this folder has %s; for a bundle with Python packages, add: "
                 "--force --requirements %s",
                 strvec_join(arena, &seen, ", "), seen.items[0]);
}

static bool run(const struct call *call, struct error *err)
{
    const char *path = cli_manifest_path(call);
    struct manifest_options options = {
        .name = cli_value(call, "name"),
        .glibc = cli_value(call, "glibc"),
        .cpu = cli_value(call, "cpu"),
        .os = cli_value(call, "os"),
        .driver = cli_value(call, "driver"),
        .cuda = cli_value(call, "cuda"),
        .gcc = cli_value(call, "gcc"),
        .from = cli_value(call, "from"),
        .arch = cli_values(call, "arch"),
        .gpus = cli_values(call, "gpu"),
    };
    struct manifest manifest;
    const char *probe = cli_value(call, "probe"), *python = cli_value(call, "python"),
               *requirements = cli_value(call, "requirements");
    if ((probe && !manifest_options_from_probe(call->arena, probe, &options, err)) ||
        (python && !options_from_python(call->arena, python, &options, err)) ||
        (requirements &&
         !options_from_requirements(call->arena, path, requirements, &options, err)) ||
        !manifest_choose(call->arena, path, &options, &manifest, err))
        return false;
    if (file_exists(path) && !cli_has(call, "force")) {
        error_usage(err, "%s already exists", path);
        return error_hint(err, "edit it, name another file with -m PATH, or add --force");
    }
    if (!file_write_text(path, manifest_to_json(call->arena, &manifest), err))
        return false;
    printf("wrote %s: %s\n", path, manifest_describe(call->arena, &manifest));
    if (!requirements)
        mention_project(call->arena, manifest.dir);
    log_info("next: %s", manifest_command(call->arena, &manifest, "fetch"));
    return true;
}

static const struct flag flags[] = {
    {"arch", 0, "SM", "build for this SM, such as 8.0; repeatable, or a list"},
    {"gpu", 0, "NAME", "build for this GPU, such as a800; repeatable, or a list"},
    {"probe", 0, "FILE", "fit every GPU node in this output of fabuild probe"},
    {"python", 0, "EXE", "match this interpreter and its torch"},
    {"requirements", 0, "FILE",
     "bundle Python, with the packages of this requirements or project file"},
    {"glibc", 0, "VERSION", "the compute nodes' glibc (default: 2.17, which runs on all)"},
    {"cpu", 0, "CPU", "the compute nodes' CPU: x86_64 (default) or aarch64"},
    {"os", 0, "OS", "their system: linux (default) or windows"},
    {"driver", 0, "VERSION", "the compute nodes' NVIDIA driver"},
    {"cuda", 0, "VERSION", "the CUDA release to build with"},
    {"gcc", 0, "VERSION", "the GCC to build with"},
    {"from", 0, "SOURCE", "where those two come from: conda-forge, nvidia or system"},
    {"name", 0, "NAME", "the bundle's name (default: after the GPUs or SMs)"},
    {"force", 0, NULL, "replace a manifest that is already there"},
    {0},
};

const struct command command_init = {
    .name = "init",
    .summary = "write a manifest",
    .details = "Give --arch, --gpu or --probe. Whatever else you leave out is chosen to fit.",
    .flags = flags,
    .page = "manifest.md#init",
    .run = run,
};
