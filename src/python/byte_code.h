/* Without byte code, each process that imports PyTorch from a read-only bundle would compile a
 * thousand modules first. It is valid by its sources' hashes, not their dates, so it stays valid in
 * any copy. Like pip, these pass over files that do not compile. */
#ifndef PYTHON_BYTE_CODE_H
#define PYTHON_BYTE_CODE_H

#include "core/error.h"
#include "core/str.h"

/* Each runs PREFIX/bin/python3 on all cores. `site` is site-packages, from the prefix. */
bool byte_code_compile_interpreter(const char *prefix, const char *site, struct error *err);
/* After that, for the modules under each of `roots`, which are laid out like the prefix. */
bool byte_code_compile(const char *prefix, const struct strvec *roots, const char *site,
                       struct error *err);

#endif
