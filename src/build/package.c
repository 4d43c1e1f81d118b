#include "build/package.h"

/* The manifest's check has found that one serves each. */
static void choose_sms(struct arena *arena, const struct sm_list *target, struct package *package)
{
    const struct sm_list *supported = &package->recipe.sm.supported;
    struct sm_list *chosen = &package->sm;
    vec_each (gpu, target) {
        const struct sm *sm = sm_serving(supported->len ? supported : target, gpu->number);
        if (chosen->len == 0 || chosen->items[chosen->len - 1].number != sm->number)
            vec_push(arena, chosen, *sm);
    }
}

static struct package from_sdist(const struct builder *builder, const struct lock_sdist *sdist)
{
    const struct recipe *recipe = manifest_recipe_for(builder->manifest, sdist->dist.name);
    struct recipe bare = {.name = sdist->dist.name, .kind = RECIPE_PYTHON};
    struct package package = {recipe ? *recipe : bare, sdist, .archive = sdist->dist.sha256};
    vec_each (folder, &builder->report->outputs.folders)
        if (str_eq(folder->name, sdist->dist.name)) {
            package.folder = folder;
            package.archive = folder->digest;
        }
    return package;
}

static struct strvec with_kernels(struct arena *arena, const struct manifest *manifest,
                                  const struct strvec *texts)
{
    struct strvec dims = {0}, filled = {0};
    vec_each (dim, &manifest->kernels.head_dims)
        vec_push(arena, &dims, str_format(arena, "%d", *dim));
    strvec_each (text, texts) {
        text = str_replace(arena, text, "{kernels.head_dims}", strvec_join(arena, &dims, " "));
        vec_push(arena, &filled,
                 str_replace(arena, text, "{kernels.dtypes}",
                             strvec_join(arena, &manifest->kernels.dtypes, " ")));
    }
    return filled;
}

/* Before any key is made, so that only a recipe that uses them depends on them. */
static void fill_in_kernels(struct arena *arena, const struct manifest *manifest,
                            struct recipe *recipe)
{
    struct recipe given = *recipe;
    recipe->env = with_kernels(arena, manifest, &given.env);
    recipe->check = with_kernels(arena, manifest, &given.check);
    recipe->commands.items = NULL;
    recipe->commands.len = recipe->commands.cap = 0;
    vec_each (command, &given.commands)
        vec_push(arena, &recipe->commands, with_kernels(arena, manifest, command));
}

void packages_list(const struct builder *builder, struct packages *out)
{
    struct arena *arena = builder->arena;
    const struct recipe_list *recipes = &builder->manifest->recipe_files;
    const struct source_list *sources = &builder->lock.sources;
    const struct lock_sdists *sdists = &builder->lock.python.sdists;
    *out = (struct packages){0};
    vec_each (recipe, recipes)
        for (size_t j = 0; recipe->kind == RECIPE_MAKE && j < sources->len; j++)
            if (str_eq(recipe->source, sources->items[j].name))
                vec_push(arena, out,
                         (struct package){.recipe = *recipe, .archive = sources->items[j].sha256});
    vec_each (sdist, sdists)
        vec_push(arena, out, from_sdist(builder, sdist));

    for (size_t i = 0; i < out->len; i++) {
        choose_sms(arena, &builder->report->outputs.sm, &out->items[i]);
        fill_in_kernels(arena, builder->manifest, &out->items[i].recipe);
    }
}
