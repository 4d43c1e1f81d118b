/* The lock as JSON. */
#include "core/file.h"
#include "core/path.h"
#include "core/version.h"
#include "format/json.h"
#include "project/document.h"
#include "project/lock.h"

#include <stddef.h>
#include <string.h>

/* A struct's string members, by their keys in the file. */
struct field {
    const char *key; /* NULL ends a table */
    size_t offset;
    const char *usual; /* the value that the file leaves out, or NULL */
};

static const struct field pin_fields[] = {
    {"from", .offset = offsetof(struct lock_pins, from)},
    {"cuda", .offset = offsetof(struct lock_pins, cuda)},
    {"gcc", .offset = offsetof(struct lock_pins, gcc)},
    {"cpu", .offset = offsetof(struct lock_pins, cpu)},
    {"sysroot", .offset = offsetof(struct lock_pins, sysroot)},
    {"os", offsetof(struct lock_pins, os), OS_LINUX},
    {"host", offsetof(struct lock_pins, host), "x86_64"},
    {0},
};

static const struct field package_fields[] = {
    {"name", .offset = offsetof(struct artifact, name)},
    {"version", .offset = offsetof(struct artifact, version)},
    {"channel", .offset = offsetof(struct artifact, channel)},
    {"subdir", .offset = offsetof(struct artifact, subdir)},
    {"file", .offset = offsetof(struct artifact, file)},
    {0},
};

static const struct field dist_fields[] = {
    {"name", .offset = offsetof(struct artifact, name)},
    {"version", .offset = offsetof(struct artifact, version)},
    {"file", .offset = offsetof(struct artifact, file)},
    {0},
};

static const struct field python_fields[] = {
    {"version", .offset = offsetof(struct lock_python, version)}, {0}};

static const struct field source_fields[] = {{"name", .offset = offsetof(struct source, name)},
                                             {0}};

static const char *field_of(const void *record, const struct field *field)
{
    return *(const char *const *)((const char *)record + field->offset);
}

static bool bad_member(struct arena *arena, const struct value *object, const char *key,
                       struct error *err)
{
    error_set(err, "a value is missing or wrong");
    return value_blame(arena, &(struct value){.key = key, .parent = object}, err);
}

static bool read_fields(struct arena *arena, const struct value *object, const struct field *fields,
                        void *record, struct error *err)
{
    for (; fields->key; fields++) {
        const char *text = value_get_text(object, fields->key);
        if (!text)
            text = fields->usual;
        if (!path_is_plain_word(text))
            return bad_member(arena, object, fields->key, err);
        *(const char **)((char *)record + fields->offset) = text;
    }
    return true;
}

static bool read_digest(struct arena *arena, const struct value *object, const char *key,
                        struct digest *out, struct error *err)
{
    const char *text = value_get_text(object, key);
    return (text && digest_parse(text, out)) || bad_member(arena, object, key, err);
}

/* `fields` is package_fields, whose files must have a size, or dist_fields. */
static bool read_files(struct arena *arena, const struct value *list, const struct field *fields,
                       struct artifacts *out, struct error *err)
{
    for (size_t i = 0; list && i < list->len; i++) {
        const struct value *object = &list->items[i];
        const char *size = value_get_text(object, "size"),
                   *license = value_get_text(object, "license");
        struct artifact file = {.license = license ? license : "", .source = SOURCE_PYPI};
        if (!read_fields(arena, object, fields, &file, err) ||
            !read_digest(arena, object, "sha256", &file.sha256, err))
            return false;
        if (file.channel)
            file.source = str_eq(file.channel, FROM_NVIDIA) ? SOURCE_NVIDIA : SOURCE_CONDA;
        if (size ? !str_to_u64(size, INT64_MAX, &file.size) : file.channel != NULL)
            return bad_member(arena, object, "size", err);
        vec_push(arena, out, file);
    }
    return true;
}

static bool read_origin(struct arena *arena, const struct value *object, struct artifact *dist,
                        struct error *err)
{
    const struct value *git = value_get(object, "git");
    dist->folder = value_get_text(object, "folder");
    dist->git =
        (struct git_origin){value_get_text(git, "url"), value_get_text(git, "commit"),
                            value_get_text(git, "ref"), value_get_text(git, "subdirectory")};
    return !git ||
           (dist->git.url && strstr(dist->git.url, "://") && path_is_plain_word(dist->git.commit) &&
            (!dist->git.subdirectory || path_stays_inside(dist->git.subdirectory))) ||
           bad_member(arena, object, "git", err);
}

static bool read_python(struct arena *arena, const struct value *object, struct lock_python *out,
                        struct error *err)
{
    const struct value *sdists = value_get(object, "sdists");
    struct artifacts dists = {0};
    if (!read_fields(arena, object, python_fields, out, err) ||
        !read_digest(arena, object, "request", &out->request, err) ||
        !read_files(arena, value_get(object, "interpreter"), package_fields, &out->interpreter,
                    err) ||
        !read_files(arena, value_get(object, "compiler"), package_fields, &out->compiler, err) ||
        !read_files(arena, value_get(object, "tools"), package_fields, &out->tools, err) ||
        !read_files(arena, value_get(object, "wheels"), dist_fields, &out->wheels, err) ||
        !read_files(arena, sdists, dist_fields, &dists, err))
        return false;
    out->conda = value_texts(arena, value_get(object, "conda"));
    out->conda_wheels = value_texts(arena, value_get(object, "conda_wheels"));
    strvec_each (name, &out->conda_wheels)
        if (!path_is_plain_word(name))
            return bad_member(arena, object, "conda_wheels", err);
    for (size_t i = 0; sdists && i < dists.len; i++) {
        struct lock_sdist sdist = {.dist = dists.items[i]};
        if (!read_origin(arena, &sdists->items[i], &sdist.dist, err) ||
            !read_files(arena, value_get(&sdists->items[i], "build"), dist_fields, &sdist.build,
                        err))
            return false;
        vec_push(arena, &out->sdists, sdist);
    }
    const struct value *added = value_get(object, "interfaces");
    for (size_t i = 0; added && i < added->len; i++) {
        if (!path_is_plain_word(added->items[i].text))
            return bad_member(arena, object, "interfaces", err);
        vec_push(arena, &out->interfaces, added->items[i].text);
    }
    return artifact_named(&out->interpreter, CONDA_PYTHON) ||
           bad_member(arena, object, "interpreter", err);
}

static bool read_content(struct arena *arena, const struct value *top, struct lock *lock,
                         struct error *err)
{
    const struct value *pins = value_get(top, "pins"), *python = value_get(top, "python");
    const struct value *sources = value_get(top, "sources");
    if (!pins)
        return bad_member(arena, top, "pins", err);
    if (!read_fields(arena, pins, pin_fields, &lock->pins, err) ||
        !read_files(arena, value_get(top, "toolchain"), package_fields, &lock->toolchain, err) ||
        (python && !read_python(arena, python, &lock->python, err)) ||
        !read_files(arena, value_get(top, "hub_client"), package_fields, &lock->hub.client, err) ||
        !lock_models_read(arena, value_get(top, "models"), &lock->hub.models, err))
        return false;
    if (lock->toolchain.len == 0 && !str_eq(lock->pins.from, FROM_SYSTEM))
        return bad_member(arena, top, "toolchain", err);
    for (size_t i = 0; sources && i < sources->len; i++) {
        struct source source = {0};
        if (!read_fields(arena, &sources->items[i], source_fields, &source, err) ||
            !read_digest(arena, &sources->items[i], "sha256", &source.sha256, err))
            return false;
        vec_push(arena, &lock->sources, source);
    }
    return true;
}

bool lock_load(struct arena *arena, const char *path, struct lock *out, struct error *err)
{
    *out = (struct lock){0};
    const struct value *top;
    if (document_load(arena, path, &top, err)) {
        const char *format = value_get_text(top, "format");
        if (!format || version_parts(format) != 1) {
            bad_member(arena, top, "format", err);
        } else if (version_part(format, 0) > LOCK_FORMAT) {
            error_set(err, "%s has format %s, and this fabuild reads format %d", path, format,
                      LOCK_FORMAT);
            return error_hint(err, "use a newer fabuild, or replace it: fabuild fetch --update");
        } else if (read_content(arena, top, out, err)) {
            return true;
        }
    }
    error_wrap(err, "cannot use the lock");
    err->usage = false;
    return error_hint(err, "restore it, or make a new one: fabuild fetch --update");
}

static void put_fields(struct json_writer *json, const struct field *fields, const void *record)
{
    for (; fields->key; fields++)
        if (!str_eq(field_of(record, fields), fields->usual))
            json_put_string(json, fields->key, field_of(record, fields));
}

/* Leaves its object open. */
static void begin_file(struct json_writer *json, const struct artifact *file)
{
    json_begin_object(json, NULL);
    put_fields(json, file->channel ? package_fields : dist_fields, file);
    json_put_string(json, "license", file->license);
    if (file->channel || file->size)
        json_put_int(json, "size", (int64_t)file->size);
    json_put_string(json, "sha256", file->sha256.hex);
}

static void put_files(struct json_writer *json, const char *key, const struct artifacts *files)
{
    json_begin_array(json, key);
    vec_each (file, files) {
        begin_file(json, file);
        json_end(json);
    }
    json_end(json);
}

static void put_origin(struct json_writer *json, const struct artifact *dist)
{
    if (dist->folder)
        json_put_string(json, "folder", dist->folder);
    if (!dist->git.url)
        return;
    json_begin_object(json, "git");
    json_put_string(json, "url", dist->git.url);
    if (dist->git.ref)
        json_put_string(json, "ref", dist->git.ref);
    json_put_string(json, "commit", dist->git.commit);
    if (dist->git.subdirectory)
        json_put_string(json, "subdirectory", dist->git.subdirectory);
    json_end(json);
}

static void put_python(struct json_writer *json, const struct lock_python *python)
{
    json_begin_object(json, "python");
    put_fields(json, python_fields, python);
    json_put_string(json, "request", python->request.hex);
    if (python->conda.len) {
        json_put_strings(json, "conda", &python->conda);
        json_put_strings(json, "conda_wheels", &python->conda_wheels);
    }
    put_files(json, "interpreter", &python->interpreter);
    put_files(json, "compiler", &python->compiler);
    if (python->tools.len)
        put_files(json, "tools", &python->tools);
    put_files(json, "wheels", &python->wheels);
    if (python->interfaces.len)
        json_put_strings(json, "interfaces", &python->interfaces);
    json_begin_array(json, "sdists");
    vec_each (sdist, &python->sdists) {
        begin_file(json, &sdist->dist);
        put_origin(json, &sdist->dist);
        put_files(json, "build", &sdist->build);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

bool lock_save(struct arena *arena, const char *path, const struct lock *lock, struct error *err)
{
    struct json_writer json = json_document(arena);
    json_put_int(&json, "format", lock->hub.models.len ? LOCK_FORMAT : LOCK_FIRST_FORMAT);
    json_begin_object(&json, "pins");
    put_fields(&json, pin_fields, &lock->pins);
    json_end(&json);

    put_files(&json, "toolchain", &lock->toolchain);
    if (lock->python.version)
        put_python(&json, &lock->python);
    if (lock->hub.models.len) {
        put_files(&json, "hub_client", &lock->hub.client);
        lock_models_put(&json, &lock->hub.models);
    }

    json_begin_array(&json, "sources");
    vec_each (source, &lock->sources) {
        json_begin_object(&json, NULL);
        put_fields(&json, source_fields, source);
        json_put_string(&json, "sha256", source->sha256.hex);
        json_end(&json);
    }
    return file_write_text(path, json_text(&json), err);
}

const char *lock_pins_differ(struct arena *arena, const struct lock *have, const struct lock *want)
{
    for (const struct field *field = pin_fields; field->key; field++) {
        const char *had = field_of(&have->pins, field), *wanted = field_of(&want->pins, field);
        if (!str_eq(had, wanted))
            return str_format(arena, "It has %s %s, and the manifest needs %s.", field->key, had,
                              wanted);
    }
    return NULL;
}
