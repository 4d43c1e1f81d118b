#include "build/recipe.h"
#include "build/targets.h"
#include "build/variants.h"
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "target/compat.h"

#define VARIANTS_FILE "kernels/variants.def"

/* What every unit of the library is given; the table of variants comes first. */
static const char *const interface_paths[] = {VARIANTS_FILE, "kernels/families.def", "kernels/abi",
                                              "kernels/include"};

struct library {
    struct plan *plan;
    const struct manifest *manifest;
    const char *data;
    struct variants variants;
    struct device_targets targets;
    struct unit_sources interface;
    struct unit link;
    struct buf embeds, rows; /* the two halves of the file that defines fab_images */
};

/* One kernel, compiled one way. */
struct image {
    const struct family *family;
    const struct unit_sources *sources;
    const struct variant *variant;
    const struct device_target *target;
    const char *dtype;
};

/* The assembler takes in a cubin at once, where the compiler would need minutes for it as text. */
static void embed(struct library *library, const struct image *image, size_t index)
{
    const char *file = library->plan->units.items[index].output;
    size_t number = library->link.needs.len;
    buf_printf(&library->embeds, "EMBED(image_%zu, \"%s\");\n", number, file);
    buf_printf(&library->rows, "    {\"%s\", DTYPE_%s, %d, image_%zu, %s},\n", image->variant->name,
               image->dtype, image->target->sm, number, image->target->ptx ? "true" : "false");
    vec_push(library->plan->arena, &library->link.needs, index);
}

/* The zero after each image ends a text of PTX. */
static char *images_source(struct library *library)
{
    return str_format(library->plan->arena,
                      "#include \"fabattn.h\"\n"
                      "#include \"host/images.h\"\n"
                      "enum { DTYPE_fp16 = FABATTN_FP16, DTYPE_bf16 = FABATTN_BF16,\n"
                      "       DTYPE_fp8 = FABATTN_FP8 };\n"
                      "#ifdef _WIN32\n"
                      "#define ENTER \".section .fabimg, \\\"dr\\\"\"\n"
                      "#define LEAVE \".text\"\n"
                      "#else\n"
                      "#define ENTER \".pushsection .fabattn_images, \\\"a\\\"\"\n"
                      "#define LEAVE \".popsection\"\n"
                      "#endif\n"
                      "#define EMBED(name, file) \\\n"
                      "    __asm__(ENTER \"\\n.balign 16\\n\" #name \": .incbin \\\"\" file \\\n"
                      "            \"\\\"\\n.byte 0\\n\" LEAVE); \\\n"
                      "    extern const unsigned char name[]\n"
                      "%s"
                      "const struct fab_image fab_images[] = {\n%s};\n"
                      "const size_t fab_image_count = %zu;\n",
                      buf_text(&library->embeds), buf_text(&library->rows),
                      library->link.needs.len);
}

static void add_image(struct library *library, const struct image *image)
{
    struct arena *arena = library->plan->arena;
    const struct variant *variant = image->variant;
    const char *form = image->target->ptx ? "ptx" : "cubin";
    const char *arch = str_format(arena, "%d%s", image->target->sm, image->family->suffix);
    const char *code = str_format(arena, "%s_%s", image->target->ptx ? "compute" : "sm", arch);
    const char *name = str_format(arena, "%s.%s.%s", variant->name, image->dtype, code);
    const char *source =
        str_format(arena, "kernels/device/%s/%s.cu", image->family->folder, variant->source);
    struct unit unit = {.name = name,
                        .tool = TOOL_NVCC,
                        .output = str_format(arena, "%s.%s", name, form),
                        .sources = *image->sources,
                        .launch = {fab_threads(variant->shape), fab_shared_bytes(variant->shape)}};
    strvec_add(arena, &unit.args, str_format(arena, "-%s", form), "-std=c++17", "-O3", "-gencode",
               str_format(arena, "arch=compute_%s,code=%s", arch, code), "-Xptxas", "-v",
               "-Ikernels", "-Ikernels/include",
               str_format(arena, "-DFAB_VARIANT=%s", variant->name),
               str_format(arena, "-DFAB_DTYPE=%s", image->dtype), source, "-o", unit.output);
    /* Where registers are short, this spills less, and halves the time that ptxas 12 takes. */
    if ((variant->shape.options & FAB_LEAN) &&
        family_runs_on(&families[FAB_FAMILY_sm90], image->target->sm))
        strvec_add(arena, &unit.args, "-Xptxas", "--register-usage-level=3");
    /* nvcc includes <cmath> unasked. Its special functions are a quarter of what a unit parses. */
    strvec_add(arena, &unit.args, "-D_GLIBCXX_BITS_SPECFUN_H");
    /* Symbols with internal linkage are named after a hash of the source's absolute path. */
    strvec_add(arena, &unit.args, "-Xcicc", str_format(arena, "--orig_src_path_name,%s", source));
    embed(library, image, plan_add(library->plan, unit));
}

static bool family_serves(const struct family *family, const struct device_target *target)
{
    return family_runs_on(family, target->sm) && !(target->ptx && family->suffix[0]);
}

/* The fp8 kernels write bf16, and so need the small kernels around them in that. */
static bool is_wanted(const struct manifest *manifest, const struct image *image)
{
    const struct strvec *asked = &manifest->kernels.dtypes;
    const enum fab_family family = image->variant->shape.family;
    if (str_eq(image->dtype, "fp8") != (bool)fab_family_has(family, FAB_E4M3) ||
        (str_eq(image->dtype, "bf16") && image->target->sm < COMPAT_MIN_BF16_SM))
        return false;
    return strvec_has(asked, image->dtype) ||
           (family == FAB_FAMILY_common && str_eq(image->dtype, "bf16") &&
            strvec_has(asked, "fp8") && family_serves(&families[FAB_FAMILY_fp8], image->target));
}

static void add_variant(struct library *library, struct image image)
{
    for (size_t i = 0; i < library->targets.len; i++) {
        image.target = &library->targets.items[i];
        if (!family_serves(image.family, image.target) ||
            fab_shared_bytes(image.variant->shape) > image.target->shared_bytes)
            continue;
        for (const char *const *dtype = manifest_dtypes; *dtype; dtype++) {
            image.dtype = *dtype;
            if (is_wanted(library->manifest, &image))
                add_image(library, &image);
        }
    }
}

static void warn_of_missing_family(const struct library *library, const struct family *family)
{
    for (size_t i = 0; i < library->targets.len; i++) {
        int sm = library->targets.items[i].sm;
        if (family_serves(family, &library->targets.items[i]))
            log_warn("with CUDA %s, SM %d.%d gets the slower SM 8.0 kernels; for its own, set "
                     "\"toolchain.cuda\" to \"%s\" or newer",
                     library->manifest->toolchain.cuda, sm / 10, sm % 10, family->first_cuda);
    }
}

static bool add_family(struct library *library, const struct family *family, struct error *err)
{
    struct arena *arena = library->plan->arena;
    const struct manifest *manifest = library->manifest;
    if (family == &families[FAB_FAMILY_serving] && !manifest->kernels.serving)
        return true;
    if (version_compare(manifest->toolchain.cuda, family->first_cuda) < 0) {
        if (family == &families[FAB_FAMILY_sm90]) /* once for all the families of its SM */
            warn_of_missing_family(library, family);
        return true;
    }

    const char *common = "kernels/device/common";
    const char *own = path_join(arena, "kernels/device", family->folder);
    struct unit_sources sources = {0};
    sources_extend(arena, &sources, &library->interface);
    if (!sources_add_path(arena, &sources, library->data, common, err) ||
        (!str_eq(own, common) && !sources_add_path(arena, &sources, library->data, own, err)))
        return false;

    for (size_t i = 0; i < library->variants.len; i++) {
        const struct variant *variant = &library->variants.items[i];
        if (&families[variant->shape.family] == family &&
            variant_is_needed(variant, manifest->kernels.head_dims.items,
                              manifest->kernels.head_dims.len))
            add_variant(library,
                        (struct image){.family = family, .sources = &sources, .variant = variant});
    }
    return true;
}

static bool read_interface(struct library *library, struct error *err)
{
    struct arena *arena = library->plan->arena;
    for (size_t i = 0; i < ARRAY_LEN(interface_paths); i++)
        if (!sources_add_path(arena, &library->interface, library->data, interface_paths[i], err))
            return false;

    const char *path = path_join(arena, library->data, VARIANTS_FILE);
    return variants_parse(arena, path, library->interface.items[0].data, &library->variants, err);
}

bool recipe_attention(struct plan *plan, const struct manifest *manifest, const char *data,
                      size_t *output, struct error *err)
{
    struct arena *arena = plan->arena;
    struct library library = {.plan = plan,
                              .manifest = manifest,
                              .data = data,
                              .targets = device_targets_for(arena, &manifest->target.sm),
                              .link = {.name = "libfabattn"},
                              .embeds = {.arena = arena},
                              .rows = {.arena = arena}};
    if (!read_interface(&library, err))
        return false;
    /* The slowest family first, so that the small units fill the end of the build. */
    for (size_t i = ARRAY_LEN(families); i-- > 0;)
        if (!add_family(&library, &families[i], err))
            return false;

    struct unit *link = &library.link;
    sources_extend(arena, &link->sources, &library.interface);
    if (!sources_add_path(arena, &link->sources, data, "kernels/host", err))
        return false;
    sources_add_text(arena, &link->sources, "images.c", images_source(&library));
    link->output = plan->tools->windows ? "fabattn.dll" : "libfabattn.so";
    vec_push(arena, &link->args, "-shared");
    if (!plan->tools->windows)
        vec_push(arena, &link->args, "-Wl,-soname,libfabattn.so");
    *output = plan_add_linked(plan, *link);
    return true;
}
