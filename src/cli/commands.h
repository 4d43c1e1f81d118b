#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "build/builder.h"
#include "cli/node/commands.h"
#include "core/command.h"
#include "pack/pack.h"
#include "store/fetch.h"

#define COMMAND(name) extern const struct command command_##name;
#include "cli/commands.def"
#undef COMMAND

/* The parts of fetch, compile and pack that build shares. Each reads its flags apart from running,
 * so that build finds a bad flag before it has done anything. */

/* clang-format off */
#define FETCH_FLAGS \
    {"locked", 0, NULL, "fail if the lock is missing or stale"}, \
    {"update", 0, NULL, "resolve the pins again, even if the lock is current"}, \
    {"update-package", 0, "NAME", "move this package or model to its newest; may be repeated"}, \
    {"offline", 0, NULL, "fail rather than use a network"}, \
    {"mirror", 0, "URL", "get the locked files from this URL or folder"}
#define COMPILE_FLAGS \
    {"arch", 0, "SM", "compile for this instead of target.sm; repeat it or give a list"}, \
    {"jobs", 'j', "N", "compilers to run at once (default: MAX_JOBS, else what fits)"}, \
    JOB_FLAGS, \
    FLAG_CONSTRAINT
#define PACK_FLAGS \
    {"format", 0, "FORMAT", PACK_FORMATS}, \
    {"output", 'o', "DIR", "where to write (default: dist, beside the manifest)"}, \
    {"since", 0, "OLD", "write only an update from this archive, folder or SHA256SUMS"}, \
    {"sign", 0, "KEY", "sign the bundle with this ssh key"}
/* clang-format on */

struct fetch_options cli_fetch_options(const struct call *call);

bool cli_compile_options(const struct call *call, struct compile_options *out, struct error *err);
/* Compiles, and explains a failure from its log. */
bool cli_compile(struct arena *arena, const struct manifest *manifest,
                 const struct compile_options *options, struct compile_report *report,
                 struct error *err);
/* One line on what was built and what it cost. */
char *cli_compile_summary(struct arena *arena, const struct compile_report *report);

bool cli_pack_options(const struct call *call, struct pack_options *out, struct error *err);
/* Packs, and prints the result. */
bool cli_pack(const struct call *call, const struct manifest *manifest,
              const struct pack_options *options, struct error *err);

/* The man page, docs/commands.md and the shells' completions, written from the command table. */

/* Each prints to standard output. `commands` ends with NULL. */
void manual_print_man(struct arena *arena, const struct command *const *commands);
void manual_print_markdown(struct arena *arena, const struct command *const *commands);
void manual_print_bash(struct arena *arena, const struct command *const *commands);
void manual_print_zsh(struct arena *arena, const struct command *const *commands);

#endif
