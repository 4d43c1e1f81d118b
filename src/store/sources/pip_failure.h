/* Why pip failed, in terms of the user's own lines. */
#ifndef STORE_SOURCES_PIP_FAILURE_H
#define STORE_SOURCES_PIP_FAILURE_H

#include "core/proc.h"
#include "project/manifest.h"

/* Fills `err` from a run that failed. Returns false. */
bool pip_explain(struct arena *arena, const struct manifest *manifest,
                 const struct proc_result *result, struct error *err);

/* Adds a hint if pip or uv has said why a build backend gave no metadata. Returns false. */
bool pip_explain_backend(const char *said, struct error *err);

#endif
