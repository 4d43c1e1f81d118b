#include "core/log.h"
#include "core/url.h"
#include "core/version.h"
#include "project/interfaces.h"
#include "project/reader.h"

#include <string.h>

const char *const manifest_dtypes[] = {"fp16", "bf16", "fp8", NULL};

static bool major_minor(struct reader *r, const char *text, const char *example, const char **out)
{
    const char *full;
    if (!reader_version(r, text, 2, example, &full))
        return false;
    *out = version_series(r->arena, full);
    if (version_compare(full, *out) != 0)
        log_warn("%s: \"%s\" is read as \"%s\"; the lock fixes the exact release",
                 r->manifest->path, text, *out);
    return true;
}

static bool read_name(struct reader *r, const char *text)
{
    return reader_file_name(r, text, &r->manifest->name);
}

bool read_sm(struct reader *r, const char *text)
{
    struct sm_list added = {0};
    if (!sm_parse_list(r->arena, text, &added, r->err))
        return false;
    vec_each (item, &added)
        vec_push(r->arena, &r->manifest->target.sm_origins, (struct sm_origin){*item, r->where});
    return sm_parse_list(r->arena, text, &r->manifest->target.sm, r->err);
}

static bool read_glibc(struct reader *r, const char *text)
{
    return major_minor(r, text, "2.28", &r->manifest->target.glibc);
}

static bool read_cpu(struct reader *r, const char *text)
{
    return reader_choose(r, text, CHOICES("x86_64", "aarch64"), &r->manifest->target.cpu);
}

static bool read_os(struct reader *r, const char *text)
{
    return reader_choose(r, text, CHOICES(OS_LINUX, OS_WINDOWS), &r->manifest->target.os);
}

static bool read_driver(struct reader *r, const char *text)
{
    return reader_version(r, text, 1, "535.104.05", &r->manifest->target.driver);
}

static bool read_cuda(struct reader *r, const char *text)
{
    return major_minor(r, text, "12.4", &r->manifest->toolchain.cuda);
}

static bool read_gcc(struct reader *r, const char *text)
{
    const char **gcc = &r->manifest->toolchain.gcc;
    if (!reader_version(r, text, 1, "12", gcc))
        return false;
    /* GCC's releases start at N.1, so N.0 can only mean N. */
    if (version_part(*gcc, 1) == 0)
        *gcc = str_format(r->arena, "%d", version_part(*gcc, 0));
    return true;
}

static bool read_from(struct reader *r, const char *text)
{
    return reader_choose(r, text, CHOICES(FROM_CONDA_FORGE, FROM_NVIDIA, FROM_SYSTEM),
                         &r->manifest->toolchain.from);
}

static bool read_url(struct reader *r, const char *text, const char **out)
{
    *out = text;
    if (strpbrk(text, " \t\r\n\""))
        return error_usage(r->err, "a URL cannot hold spaces or quotes: write %%20 or %%22");
    return url_is_supported(text) ||
           error_usage(r->err, "expected a whole URL, with the scheme " URL_SCHEMES);
}

static bool read_base_url(struct reader *r, const char *text)
{
    return read_url(r, text, &r->manifest->toolchain.base_url);
}

static bool read_head_dim(struct reader *r, const char *text)
{
    uint64_t dim;
    if (!reader_count(r, text, HEAD_DIM_MAX, &dim))
        return error_usage(r->err, "a head dim is a whole number from 1 to %d, not \"%s\"",
                           HEAD_DIM_MAX, text);
    struct int_list *dims = &r->manifest->kernels.head_dims;
    vec_each (known, dims)
        if (*known == (int)dim)
            return true;
    vec_push(r->arena, dims, (int)dim);
    for (size_t i = dims->len - 1; i > 0 && dims->items[i - 1] > (int)dim; i--) {
        dims->items[i] = dims->items[i - 1];
        dims->items[i - 1] = (int)dim;
    }
    return true;
}

static bool read_dtype(struct reader *r, const char *text)
{
    const char *dtype;
    if (!reader_choose(r, text, manifest_dtypes, &dtype))
        return false;
    vec_push(r->arena, &r->manifest->kernels.dtypes, dtype);
    return true;
}

static bool read_serving(struct reader *r, const char *text)
{
    return reader_bool(r, text, &r->manifest->kernels.serving);
}

static bool read_interface(struct reader *r, const char *text)
{
    const char *names[INTERFACE_COUNT + 1] = {0}, *name;
    for (size_t i = 0; i < INTERFACE_COUNT; i++)
        names[i] = interfaces[i].name;
    if (!reader_choose(r, text, names, &name))
        return false;
    vec_push(r->arena, &r->manifest->kernels.interfaces, name);
    return true;
}

static bool read_plain_version(struct reader *r, const char *text)
{
    return reader_bool(r, text, &r->manifest->kernels.plain_version);
}

static bool read_recipe(struct reader *r, const char *text)
{
    return manifest_add_recipe(r->arena, r->manifest, text, r->err);
}

static bool read_source_name(struct reader *r, const char *text)
{
    vec_each (source, &r->manifest->sources)
        if (str_eq(source->name, text))
            return error_usage(r->err, "two sources are named \"%s\"", text);
    return reader_file_name(r, text, &r->source.name);
}

static bool read_source_url(struct reader *r, const char *text)
{
    return read_url(r, text, &r->source.url);
}

static bool read_source_sha256(struct reader *r, const char *text)
{
    if (digest_parse(text, &r->source.sha256))
        return true;
    error_usage(r->err, "\"%s\" is not a SHA-256, which has 64 hexadecimal digits", text);
    return error_hint(r->err, "get it with: sha256sum FILE");
}

static void add_source(struct reader *r)
{
    vec_push(r->arena, &r->manifest->sources, r->source);
}

static const struct key target_keys[] = {
    {"sm", "[\"8.0\"]", read_sm, .list = true},
    {"glibc", .read = read_glibc},
    {"cpu", .read = read_cpu},
    {"os", .read = read_os},
    {"driver", .read = read_driver},
    {0},
};

static const struct key toolchain_keys[] = {
    {"cuda", "\"12.4\"", .read = read_cuda},
    {"gcc", "\"12\"", .read = read_gcc},
    {"from", .read = read_from},
    {"base_url", .read = read_base_url},
    {0},
};

static const struct key kernels_keys[] = {
    {"head_dims", .read = read_head_dim, .list = true},
    {"dtypes", .read = read_dtype, .list = true},
    {"serving", .read = read_serving, .any = true},
    {"interfaces", .read = read_interface, .list = true},
    {"plain_version", .read = read_plain_version, .any = true},
    {0},
};

static const struct key source_keys[] = {
    {"name", "\"mylib\"", .read = read_source_name},
    {"url", "\"https://example.org/mylib-1.0.tar.gz\"", .read = read_source_url},
    {"sha256", "\"(what sha256sum prints)\"", .read = read_source_sha256},
    {0},
};

const struct key manifest_keys[] = {
    {"$schema", .read = read_ignored},
    {"schema", .read = read_schema},
    {"name", "\"a800\"", .read = read_name},
    {"target", "{\"sm\": [\"8.0\"], \"glibc\": \"2.28\"}", .object = target_keys},
    {"toolchain", "{\"cuda\": \"12.4\", \"gcc\": \"12\"}", .object = toolchain_keys},
    {"kernels", .object = kernels_keys},
    {"python", .object = python_keys},
    {"recipes", .read = read_recipe, .list = true},
    {"sources", .object = source_keys, .list = true, .may_be_empty = true, .finish = add_source},
    {"models", .read = model_read_repo, .object = model_keys, .finish = model_finish, .list = true,
     .may_be_empty = true},
    {0},
};
