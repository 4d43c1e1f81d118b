/* Conda packages, as python.conda and an environment.yml name them. The client reads the versions.
 */
#include "core/url.h"
#include "core/version.h"
#include "project/manifest.h"

#include <fnmatch.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* fabuild holds torch to the nodes, and builds extensions against it, so it is always a wheel. */
static const char *const wheels[][2] = {
    {"pytorch?(-gpu|-cpu)", "torch"},       {"torch", "torch"},
    {"torchvision", "torchvision"},         {"torchaudio", "torchaudio"},
    {"?(torch)triton", "triton"},           {"xformers", "xformers"},
    {"flash[-_]attn", ATTENTION_PACKAGE},   {"flash[-_]attn[-_]3", "flash-attn-3"},
    {"flash[-_]attn[-_]4", "flash-attn-4"},
};

/* What the wheels bring along, or have no use for. */
static const char with_wheels[] =
    "@(cuda|cuda-!(python|bindings|core|pathfinder)|cudatoolkit?(-dev)|cudnn|nccl|cpuonly|libtorch|"
    "pytorch-@(cuda|mutex)|libcu@(blas|dnn|dss|fft|file|rand|solver|sparse)*|libnpp*|"
    "libnv@(fatbin|jitlink|jpeg)*)";

const char *conda_wheel_for(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(wheels); i++)
        if (fnmatch(wheels[i][0], name, FNM_EXTMATCH) == 0)
            return wheels[i][1];
    return NULL;
}

char *conda_spec_name(struct arena *arena, const char *spec)
{
    return str_lower(arena, str_ndup(arena, spec, strspn(spec, NAME_LETTERS)));
}

const char *conda_python_name(struct arena *arena, const char *name, const char *file)
{
    /* Its build is "py312h0_0", "pyhd8_0" or "np2py312h0_0". matplotlib-base is matplotlib. */
    const char *build = strrchr(file, '-');
    return build && strstr(build, "py") && !str_eq(name, "python")
               ? requirement_normal_name(arena, str_replace(arena, name, "-base", ""))
               : NULL;
}

/* What follows the name, in pip's spelling and without a build: "=2.6=cuda*" gives "==2.6.*". */
static const char *pip_specifier(struct arena *arena, const char *text)
{
    struct buf version = {.arena = arena};
    for (const char *c = text + strspn(text, " "); *c && *c != '['; c++) {
        bool after_operator = version.len == 0 || strchr("<>=!~,", version.data[version.len - 1]);
        if (!after_operator && (*c == '=' || (*c == ' ' && !strchr(" ,", c[1]))))
            break;
        buf_add(&version, c, *c != ' ');
    }
    const char *rest = buf_text(&version);
    if (strspn(rest, "<>=!~") > (*rest == '='))
        return rest;
    rest += *rest == '=';
    rest = str_ndup(arena, rest, strcspn(rest, "*") - str_ends(rest, ".*"));
    return !*rest ? "" : str_format(arena, "==%s%s", rest, version_parts(rest) < 3 ? ".*" : "");
}

static bool add(struct arena *arena, struct manifest_python *python, const char *text,
                const char *where, struct error *err)
{
    const char *colons = strstr(text, "::"), *spec = colons ? colons + strlen("::") : text;
    const char *name = conda_spec_name(arena, spec), *rest = spec + strlen(name);
    const char *wheel = conda_wheel_for(name), *shown = url_redact(arena, text);
    const char *version = rest + strspn(rest, " ");
    if (!*name || strchr("-.", *name) || !strchr("=<>!~[*0123456789", *version) ||
        strpbrk(spec, "\r\n;/")) {
        error_usage(err, "\"%s\" is not a conda package", shown);
        return error_hint(err, "write one to a line, like \"ffmpeg\" or \"ffmpeg=7\"");
    }
    if (wheel || str_eq(name, "python")) {
        struct requirement line;
        const char *as_pip =
            str_format(arena, "%s%s", wheel ? wheel : name, pip_specifier(arena, rest));
        if (!requirement_parse(arena, as_pip, where, &line, err))
            return false;
        if (!wheel) {
            python->project.python = line;
            return true;
        }
        vec_push(arena, &python->requirements, line);
    }
    if (wheel || fnmatch(with_wheels, name, FNM_EXTMATCH) == 0) {
        strvec_add_once(arena, &python->conda.met_by_wheels, name);
        return true;
    }
    if (colons && !str_starts(text, FROM_CONDA_FORGE "::")) {
        error_usage(err, "\"%s\" names another channel than " FROM_CONDA_FORGE, shown);
        return error_hint(err, "take %s from there, or from pip", name);
    }
    /* pip comes with the interpreter, in a release that fetch knows. */
    if (!str_eq(name, "pip"))
        vec_push(arena, &python->conda.specs,
                 (struct requirement){name, "", .text = spec, .where = where});
    return true;
}

void manifest_add_conda(struct arena *arena, struct manifest *manifest, const char *spec,
                        const char *where)
{
    struct error err;
    if (add(arena, &manifest->python, spec, where, &err))
        return;
    error_place(&err, where);
    refusals_add(arena, &manifest->python.refused, &err);
}
