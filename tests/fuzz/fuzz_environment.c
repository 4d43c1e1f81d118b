/* An environment.yml, and the conda packages in it. */
#include "fuzz/fuzz.h"
#include "project/manifest.h"

void fuzz_one(struct arena *arena, const char *text, size_t len)
{
    struct manifest manifest = {.dir = "."};
    struct error err = {0};
    fuzz_file("environment.yml", text, len);
    fuzz_accepted(manifest_add_requirements(arena, &manifest, "environment.yml", "", &err) &&
                      refusals_check(arena, &manifest.python.refused, &err),
                  &err);
}
