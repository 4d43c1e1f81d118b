/* The Python that a source package is built with: the locked interpreter, the package's own build
 * requirements, and behind them the locked environment, torch included. */
#ifndef BUILD_BUILD_PYTHON_H
#define BUILD_BUILD_PYTHON_H

#include "build/builder.h"
#include "store/prefix.h"

struct build_python {
    struct interpreter interpreter;
    struct strvec layers;       /* prefixes with wheels installed in them; the first wins */
    const char *site;           /* "lib/python3.12/site-packages" */
    struct strvec math_headers; /* folders: cuBLAS and the like, from the wheels that torch needs */
    /* Of the interpreter and of every C header in the layers. A package that has none can come
     * and go without costing a single object. */
    struct digest headers;
};

/* Installs the build requirements and `wheels` as layers in the work folder, unless an interrupted
 * compile has left them there. */
bool build_python_open(const struct builder *builder, const struct lock_sdist *sdist,
                       const struct artifacts *wheels, struct build_python *out, struct error *err);
/* Removes all layers: they are large, and file counts are rationed on clusters. */
bool build_python_remove(const struct builder *builder, struct error *err);

#endif
