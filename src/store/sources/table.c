#include "store/sources/source.h"

/* One of the manifest's "sources". The lock has no URLs, so that it can move between sites. */
static const char *manifest_url(const struct fetch *fetch, const struct artifact *file)
{
    const struct source_list *sources = &fetch->manifest->sources;
    vec_each (source, sources)
        if (str_eq(source->name, file->name))
            return source->url;
    return NULL;
}

const struct source_type *const source_types[SOURCE_COUNT] = {
    [SOURCE_NVIDIA] = &source_nvidia,
    [SOURCE_CONDA] = &source_conda,
    [SOURCE_PYPI] = &source_pypi,
    [SOURCE_URL] = &(const struct source_type){.url = manifest_url},
    [SOURCE_HUB] = &source_hub,
};
