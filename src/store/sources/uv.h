/* uv, which reads pyproject.toml and uv.lock. The caller must have the store's lock. */
#ifndef STORE_SOURCES_UV_H
#define STORE_SOURCES_UV_H

#include "project/document.h"
#include "store/sources/pylock.h"

struct uv {
    const struct pip *pip;
    const struct value *settings; /* the project's [tool.uv], or NULL */
    struct strvec options;        /* lines such as "--no-binary NAME" */
};

/* The packages of the manifest's uv.lock. */
bool uv_export(const struct uv *uv, struct pins *out, struct error *err);

/* What the request resolves to on the nodes, with what the arguments in `more` add. */
bool uv_resolve(const struct uv *uv, const struct pip_request *request, const struct strvec *more,
                struct pins *out, struct error *err);

/* uv leaves passwords out of its URLs. pip takes them from these indexes on the same servers. */
struct strvec uv_private_indexes(const struct uv *uv);

#endif
