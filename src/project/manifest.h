/* fabuild.json: what to build, for which nodes, with which toolchain. See docs/manifest.md. */
#ifndef PROJECT_MANIFEST_H
#define PROJECT_MANIFEST_H

#include "core/sha256.h"
#include "project/model.h"
#include "project/requirement.h"
#include "target/platform.h"
#include "target/sm.h"

enum { MANIFEST_SCHEMA = 1, HEAD_DIM_MAX = 512 };

/* In their normal order; ends with NULL. */
extern const char *const manifest_dtypes[];

#define FROM_CONDA_FORGE "conda-forge"
#define FROM_NVIDIA "nvidia"
#define FROM_SYSTEM "system"
#define COMPILER_CUDA "cuda"
#define MODE_ENVIRONMENT "environment"
#define MODE_WHEELHOUSE "wheelhouse"
#define RECIPE_ATTENTION "attention"
/* The Python distribution that the attention recipe stands in for, and its release. */
#define ATTENTION_PACKAGE "flash-attn"
#define ATTENTION_RELEASE "2.8.3"

/* A recipe: a JSON file that says how to build one thing. See docs/recipes.md. */
enum recipe_kind {
    RECIPE_KERNELS, /* the bundled attention kernels */
    RECIPE_PYTHON,  /* a source package from the Python index, built into a wheel */
    RECIPE_MAKE,    /* a tarball from the manifest's sources, built with make */
};

/* A diff, or a Python program. As it was when the recipe was read, so that one command sees one
 * content. */
struct patch {
    const char *path; /* absolute */
    char *data;
    size_t len;
    struct digest digest;
};

/* Any {placeholders} are still in the texts. */
struct recipe {
    const char *name;     /* safe as a file name; no two of a manifest's recipes share it */
    const char *path;     /* its file; absolute. NULL for "attention", which is built in */
    struct digest digest; /* of that file */
    enum recipe_kind kind;
    struct VEC(struct patch) patches; /* in order */
    struct strvec env;                /* "NAME=value" */
    struct strvec check;              /* an argv for verify; may be empty */
    struct {
        struct sm_list supported;
        const char *format, *separator; /* NULL if not given */
        bool replace;
    } sm;
    unsigned job_memory_gb; /* 0 if not given */

    /* RECIPE_PYTHON */
    struct requirement package;
    struct requirement_list requires;       /* what it needs once built, and does not state */
    struct requirement_list build_requires; /* if any, in place of the package's own */
    struct requirement_list builds_against; /* empty if the build is to show that */

    /* RECIPE_MAKE */
    const char *source;                 /* the name of one of the manifest's sources */
    struct VEC(struct strvec) commands; /* an argv each; may be empty */
};

struct recipe_list VEC(struct recipe);

struct source {
    const char *name;
    const char *url; /* may hold credentials: show it only through url_redact */
    struct digest sha256;
};

struct source_list VEC(struct source);
struct int_list VEC(int);

/* Where an SM was asked for, for messages: "fabuild.json: target.sm[1]", or "--arch". */
struct sm_origin {
    struct sm sm;
    const char *where;
};

struct sm_origins VEC(struct sm_origin);

/* Requirements files have been read into this. URLs may hold credentials, and relative paths start
 * at the manifest's folder. */
struct manifest_python {
    const char *version;   /* "3.12" or "3.12.8"; NULL if there is no Python environment */
    struct strvec entries; /* "requirements", as the manifest has it */
    struct requirement_list requirements, constraints;
    struct project_file {
        const char *path; /* a pyproject.toml, uv.lock or pylock.toml among those, or NULL */
        const char *text;
        struct strvec extras, groups;
        struct requirement python; /* as it or an environment.yml asks; zero if neither does */
    } project;
    struct {
        struct strvec entries;         /* "conda", as the manifest has it */
        struct requirement_list specs; /* for the client: those, and an environment.yml's */
        struct strvec met_by_wheels;   /* the names of those that it is not asked for */
    } conda;
    struct refusals refused;   /* manifest_check reports them */
    struct strvec pip_options; /* lines such as "--pre" */
    const char *index_url;     /* NULL leaves it to pip's own settings */
    struct strvec extra_index_urls, find_links;
    bool compiler;   /* the bundle gets a C compiler */
    bool nvcc;       /* "compiler": "cuda"; it also gets the toolchain's nvcc */
    bool wheelhouse; /* "mode": the bundle gets the wheels, and no interpreter */
};

/* Every value is in normal form, and defaults are filled in. */
struct manifest {
    const char *path; /* as the user gave it, for messages */
    const char *dir;  /* absolute; the lock, .fabuild/ and dist/ go here */
    const char *name; /* safe as a file name */
    struct {
        struct sm_list sm; /* ascending; never empty */
        struct sm_origins sm_origins;
        const char *cpu, *os;
        const char *glibc;  /* NULL for Windows */
        const char *driver; /* NULL if not given */
    } target;
    struct {
        const char *cuda;     /* "12.4" */
        const char *gcc;      /* "12" or "12.4" */
        const char *from;     /* one of FROM_* */
        const char *base_url; /* a copy of NVIDIA's archives, or NULL; may hold credentials */
    } toolchain;
    struct {
        struct int_list head_dims; /* ascending; empty means all */
        struct strvec dtypes;      /* "fp16", "bf16", "fp8", in that order; never empty */
        bool serving;              /* the family of that name is built */
        struct strvec interfaces;  /* "fa2", then any that are added: see interfaces.h */
        bool plain_version;
    } kernels;
    struct manifest_python python;
    struct strvec recipes;           /* as the manifest names them: by name or by path */
    struct recipe_list recipe_files; /* those, read */
    struct source_list sources;
    struct model_list models;
};

/* Reads a manifest and checks it. Whatever is wrong with it is a usage error. */
bool manifest_load(struct arena *arena, const char *path, struct manifest *out, struct error *err);
/* Reads one from memory, without manifest_check. */
bool manifest_read(struct arena *arena, const char *path, const char *data, size_t len,
                   struct manifest *out, struct error *err);

/* What toolchain.from is if it is not given. */
const char *manifest_default_from(const struct manifest *manifest);

/* Reads the recipe of that name or path into the manifest. */
bool manifest_add_recipe(struct arena *arena, struct manifest *manifest, const char *entry,
                         struct error *err);
/* The first recipe of that kind, or NULL. */
const struct recipe *manifest_recipe_of_kind(const struct manifest *manifest,
                                             enum recipe_kind kind);
/* The recipe that builds that Python package from its source, or NULL. */
const struct recipe *manifest_recipe_for(const struct manifest *manifest, const char *package);

/* Takes in an entry of python.requirements: a line as a requirements file has them, or the path of
 * such a file. */
bool manifest_add_requirements(struct arena *arena, struct manifest *manifest, const char *entry,
                               const char *where, struct error *err);

/* Takes in a conda package, or adds it to the refused lines. */
void manifest_add_conda(struct arena *arena, struct manifest *manifest, const char *spec,
                        const char *where);
/* "ffmpeg >=7" gives "ffmpeg". */
char *conda_spec_name(struct arena *arena, const char *spec);
/* PyPI's name for the conda package with that file, or NULL if it is no Python package. */
const char *conda_python_name(struct arena *arena, const char *name, const char *file);
/* The Python package that stands in for a conda package, or NULL. */
const char *conda_wheel_for(const char *name);

/* Whether a file's name is that of a project file. */
bool project_file_is(const char *path);
bool project_file_add(struct arena *arena, struct manifest *manifest, const char *path,
                      const char *text, const char *where, struct error *err);
bool project_file_check(struct arena *arena, const struct manifest *manifest, struct error *err);
/* Adds --extra=NAME and --group=NAME for each that is chosen, with `prefix` before a group's. */
void project_add_choices(struct arena *arena, const struct project_file *project,
                         const char *prefix, struct strvec *args);
/* The same whatever the line ends. */
struct digest project_text_digest(struct arena *arena, const char *text);
/* Whether a build backend could make a wheel of the folder. */
bool project_folder_is(struct arena *arena, const char *path);
/* Of the files in which such a folder says what it requires. */
struct digest project_folder_digest(struct arena *arena, const char *path);

/* Replaces target.sm by the values of --arch, if there are any, and checks the result. */
bool manifest_set_arch(struct arena *arena, struct manifest *manifest, const struct strvec *arch,
                       struct error *err);

/* Checks the pins against each other: all of them, or only the SMs against the rest. */
bool manifest_check(struct arena *arena, const struct manifest *manifest, struct error *err);
bool manifest_check_sms(struct arena *arena, const struct manifest *manifest, struct error *err);
/* The part of manifest_check that concerns recipes and the Python environment. */
bool manifest_check_python(struct arena *arena, const struct manifest *manifest, struct error *err);
/* The part of that for the requirements, of a manifest from torch_apply. */
bool manifest_check_pins(struct arena *arena, const struct manifest *manifest, struct error *err);
/* A copy without the requirements and constraints whose markers are false on the nodes. Only those
 * that cannot be decided here stay conditional. */
struct manifest manifest_apply_markers(struct arena *arena, const struct manifest *manifest);

/* The normal form, as a manifest that means the same, but for credentials in URLs. */
char *manifest_to_json(struct arena *arena, const struct manifest *manifest);

/* One line: "a800, for SM 8.0 and glibc 2.28, with CUDA 12.4 and GCC 12 from conda-forge". */
char *manifest_describe(struct arena *arena, const struct manifest *manifest);
/* For hints: "fabuild fetch", with -m if this manifest needs it. */
char *manifest_command(struct arena *arena, const struct manifest *manifest, const char *command);

/* The "kernels" key, which bundle.json has too. */
struct json_writer;
void manifest_put_kernels(struct json_writer *json, const struct manifest *manifest);

/* What a user said to `fabuild init`. Anything may be missing, but for one SM or GPU. */
struct manifest_options {
    const char *name, *glibc, *cpu, *os, *driver, *cuda, *gcc, *from;
    struct strvec arch, gpus;
    const char *requirements,
        *project_python;                     /* a file, and the version that its project asks for */
    const char *python, *torch, *torch_cuda; /* the versions in an environment to match */
};

/* Fills the options that are still missing from the output of `fabuild probe`. */
bool manifest_options_from_probe(struct arena *arena, const char *path,
                                 struct manifest_options *options, struct error *err);

/* A checked manifest for `path`, with values that fit the options chosen for the rest. */
bool manifest_choose(struct arena *arena, const char *path, const struct manifest_options *given,
                     struct manifest *out, struct error *err);

#endif
