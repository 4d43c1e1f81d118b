/* Manifests and locks: their syntax, their normal form, and the checks between pins. */
#include "core/file.h"
#include "core/url.h"
#include "project/lock.h"
#include "project/reader.h"
#include "support/unit.h"

#include <unistd.h>

/* Tests write ' for ". */
#define CLEAN                                                                                      \
    "{'name': 'n', 'target': {'sm': ['8.0', '9.0'], 'glibc': '2.30'},\n"                           \
    " 'toolchain': {'cuda': '12.4', 'gcc': '12'}}"
#define HASH "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static struct manifest manifest;

static bool load_bytes(const char *data, size_t len)
{
    return manifest_read(arena, "m.json", data, len, &manifest, &err) &&
           manifest_check(arena, &manifest, &err);
}

static bool load(const char *text)
{
    text = str_replace(arena, text, "'", "\"");
    return load_bytes(text, strlen(text));
}

static bool load_edited(const char *from, const char *to)
{
    assert_has(CLEAN, from);
    return load(str_replace(arena, CLEAN, from, to));
}

static const char *normal_form(void)
{
    return manifest_to_json(arena, &manifest);
}

START_TEST(other_spellings_mean_the_same)
{
    static const char *const edits[][2] = {
        {"{'name'", "\xef\xbb\xbf{'name'"},
        {"\n", "\r\n"},
        {"\n", " // it's a, 'comment' ]\n /* another\n */ # a third\r"},
        {"'9.0']", "'9.0', /* , */ ]"},
        {"'12'}}", "'12',},}\n"},
        {"['8.0', '9.0']", "'SM_90a; compute_80'"},
        {"['8.0', '9.0']", "[9, 8.0, 80, ' 8.0 ']"},
        {"'2.30'", "2.30"},
        {"'12.4'", "\xc2\xa0 12.4"},
        {"'12'", "12.0, 'from': ' Conda-Forge'"},
        {"'n'", "' n ', 'schema': '1', '$schema': 'x', 'sources': [], 'kernels': null"},
        {"'n'", "'n', 'kernels': {'serving': true}"},
        {"'n'", "'n', 'recipes': 'attention', 'kernels': {'dtypes': ['BFloat16', 'fp16', 'half']}"},
    };
    assert_ok(load(CLEAN));
    ck_assert_str_eq(manifest.target.glibc, "2.30");
    const char *clean = normal_form();
    for (size_t i = 0; i < ARRAY_LEN(edits); i++) {
        assert_ok(load_edited(edits[i][0], edits[i][1]));
        ck_assert_str_eq(normal_form(), clean);
    }
    assert_ok(load(clean));
    ck_assert_str_eq(normal_form(), clean);
}
END_TEST

START_TEST(utf16_is_read_in_both_byte_orders)
{
    static const uint16_t units[] = {0xfeff, '[', '"', 0xe9, 0x20ac, 0xd83d, 0xde00, '"', ']'};
    for (size_t form = 0; form < 4; form++) {
        size_t big_endian = form & 1, skip_bom = form & 2;
        char bytes[sizeof units];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(units[i / 2] >> (i % 2 != big_endian ? 8 : 0));
        const struct value *top;
        assert_ok(document_parse(arena, "", bytes + skip_bom, sizeof bytes - skip_bom, &top, &err));
        ck_assert_str_eq(top->items[0].text, "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    }
}
END_TEST

START_TEST(head_dims_are_sorted_and_unique)
{
    assert_ok(load_edited("'n'", "'n', 'kernels': {'head_dims': [128, '40', 256, 128.0, 1]}"));
    static const int want[] = {1, 40, 128, 256};
    ck_assert_uint_eq(manifest.kernels.head_dims.len, ARRAY_LEN(want));
    ck_assert_mem_eq(manifest.kernels.head_dims.items, want, sizeof want);
}
END_TEST

START_TEST(errors_name_the_place_and_the_cause)
{
    static const char *const cases[][3] = {
        {CLEAN, "", "It is empty"},
        {CLEAN, "```json\n" CLEAN "\n```", "Markdown's fence"},
        {CLEAN, "[]", "expected an object, in { } (m.json)"},
        {"'12.4',", "'12.4'", "(line 2, column 31)\nA comma or colon is missing"},
        {"'12.4'", "12.4.1", "Put it in double quotes: \"12.4.1\""},
        {"'12.4',", "'12.4',,", "line 2"},
        {"['8.0', '9.0']", "[,]", "line 1"},
        {"'n'", "\xe2\x80\x9cn\xe2\x80\x9d", "straight double quotes"},
        {"'n'", "'n\\u0000x'", "cannot hold"},
        {"}}", "}", "closing } or ] is missing"},
        {"}}", "}} {}", "follows the end"},
        {"}}", "}} /*", "never closed"},
        {"'12'", "'12', 'gcc': '11'", "duplicate key \"gcc\" (m.json: toolchain.gcc)"},
        {"glibc", "gilbc", "(m.json: target.gilbc)\n\nhint: did you mean \"glibc\"?"},
        {"'n'", "'n', 'cuda': '12.4'", "move it into \"toolchain\""},
        {", 'gcc': '12'", "", "missing (m.json: toolchain.gcc)"},
        {"'n'", "'n', 'future': 1, 'schema': 2", "schema 2 is newer"},
        {"'n'", "'../n'", "cannot be a name (m.json: name)"},
        {"'n'", "true", "expected a string or a number"},
        {"['8.0', '9.0']", "[]", "the list is empty (m.json: target.sm)"},
        {"'9.0'", "'8.5'", "unknown SM \"8.5\" (m.json: target.sm[1])"},
        {"'9.0'", "'H100'", "its SM is 9.0"},
        {"'8.0'", "'7.0'", "SM 7.0 is too old"},
        {"['8.0', '9.0'], 'glibc': '2.30'}",
         "'7.5', 'glibc': '2.30'}, 'kernels': {'dtypes': 'bf16'}", "SM 7.5 has no bf16"},
        {", 'glibc': '2.30'", "", "missing (m.json: target.glibc)"},
        {"'glibc': '2.30'", "'os': 'windows', 'cpu': 'arm64'",
         "cannot build for windows on aarch64"},
        {"'glibc': '2.30'}", "'os': 'windows'}, 'python': {'version': '3.12'}",
         "remove \"python\""},
        {"'8.0'", "'12.0'", "CUDA 12.4 cannot build for SM 12.0 (m.json: target.sm[0])"},
        {"'2.30'", "2.3", "if you meant 2.30"},
        {"'2.30'", "'2.12'", "cannot build for glibc 2.12"},
        {"'2.30'", "'2.30', 'driver': '470.82'", "needs driver 525.60.13"},
        {"'2.30'", "'2.30', 'cpu': 'sparc'", "(m.json: target.cpu)"},
        {"'12.4'", "12", "not exact enough"},
        {"'12.4'", "'12.7'", "not a supported release"},
        {"'12.4'", "'11.8', 'from': 'conda-forge'", "conda-forge has no CUDA 11.8"},
        {"'12'}", "'14.2'}", "CUDA 12.4 takes GCC 13 or older"},
        {"'12'}", "'4.8.5'}", "GCC 4.8.5 is too old"},
        {"'n'", "'n', 'kernels': {'head_dims': [512, 513]}", "kernels.head_dims[1]"},
        {"'n'", "'n', 'kernels': {'dtypes': ['fp32']}", "The choices are: fp16, bf16"},
        {"'n'", "'n', 'kernels': {'dtypes': 'fp8'}", "SM 8.0 has no fp8 kernels"},
        {"'9.0'], 'glibc': '2.30'}",
         "'8.9'], 'glibc': '2.30'}, 'kernels': {'dtypes': ['bf16', 'e4m3']}",
         "fp8 does not run on SM 8.0, 8.9 (m.json: kernels.dtypes)"},
        {"'toolchain': {'cuda': '12.4'",
         "'kernels': {'dtypes': ['bf16', 'fp8']}, 'toolchain': {'cuda': '11.8'",
         "CUDA 11.8 cannot build the fp8 kernels"},
        {"'n'", "'n', 'kernels': {'serving': 'no'}", "true or false (m.json: kernels.serving)"},
        {"'n'", "'n', 'recipes': ['atention']", "did you mean \"attention\"?"},
        {"'n'", "'n', 'sources': [{'name': 'a', 'url': 'file:///a'}]", "sources[0].sha256"},
        {"'n'", "'n', 'sources': [{'name': 'a', 'url': 'a', 'sha256': '" HASH "'}]", "whole URL"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        assert_fails(load_edited(cases[i][0], cases[i][1]), cases[i][2]);
        ck_assert(err.usage);
    }
    assert_fails(load(memset(arena_alloc(arena, 100001, 1), '[', 100000)), "limit is 32 levels");
}
END_TEST

START_TEST(a_mangled_manifest_is_refused_or_has_a_stable_normal_form)
{
    static const char junk[] = "{}[],:\"\\/*#.-e09 \n\xff\xc2";
    int accepted = 0;
    for (int round = 0; round < 5000; round++) {
        char *text = str_replace(arena, CLEAN, "'", "\"");
        size_t len = strlen(text);
        for (int edits = 1 + round % 3; edits--;)
            text[unit_random() % len] = junk[unit_random() % sizeof junk];
        if (!load_bytes(text, len)) {
            assert_has(err.what, "m.json");
            continue;
        }
        const char *first = normal_form();
        assert_ok(load(first));
        ck_assert_str_eq(normal_form(), first);
        accepted++;
    }
    ck_assert_int_gt(accepted, 10);
}
END_TEST

static const char *chosen(const char *arch, struct manifest_options options)
{
    strvec_add(arena, &options.arch, arch);
    assert_ok(manifest_choose(arena, "m.json", &options, &manifest, &err));
    return str_format(arena, "%s %s", manifest.toolchain.cuda, manifest.toolchain.gcc);
}

START_TEST(init_chooses_pins_that_fit)
{
    ck_assert_str_eq(chosen("8.0", (struct manifest_options){.driver = "525"}), "12.4 12");
    ck_assert_str_eq(chosen("8.0", (struct manifest_options){.gcc = "15"}), "13.0 15");
    ck_assert_str_eq(chosen("8.0 10.3", (struct manifest_options){0}), "12.9 12");
    ck_assert_str_eq(chosen("8.0", (struct manifest_options){.driver = "470", .from = "system"}),
                     "11.8 11");
    ck_assert_str_eq(chosen("8.0", (struct manifest_options){.driver = "470"}), "11.8 11");
    ck_assert_str_eq(manifest.toolchain.from, FROM_NVIDIA);
    assert_fails(manifest_choose(arena, "m.json", &(struct manifest_options){0}, &manifest, &err),
                 "--gpu");
}
END_TEST

START_TEST(arch_replaces_the_sms_and_is_checked)
{
    struct strvec arch = {0};
    strvec_add(arena, &arch, "86");
    assert_ok(load(CLEAN) && manifest_set_arch(arena, &manifest, &arch, &err));
    assert_has(normal_form(), "\"sm\": [\"8.6\"]");
    strvec_add(arena, &arch, "120");
    assert_fails(manifest_set_arch(arena, &manifest, &arch, &err), "SM 12.0 (--arch)");
}
END_TEST

START_TEST(a_lock_of_format_1_is_read_and_written_back_unchanged)
{
    const char *dir = unit_source_path("tests/fixtures/format-1");
    const char *text = unit_read(str_format(arena, "%s/fabuild.lock", dir));
    struct lock lock;
    assert_ok(manifest_load(arena, str_format(arena, "%s/fabuild.json", dir), &manifest, &err));
    assert_ok(lock_require(arena, &manifest, &lock, &err) && lock_save(arena, "copy", &lock, &err));
    ck_assert_str_eq(lock_find(&lock, CONDA_NVCC)->version, "12.4.131");
    ck_assert(str_eq(unit_read("copy"), text));

    manifest.target.glibc = "2.31";
    assert_fails(lock_require(arena, &manifest, &lock, &err),
                 "sysroot 2.17, and the manifest needs 2.28");
    assert_ok(file_write_text("copy", str_replace(arena, text, "\"_openmp_mutex-", "\"../"), &err));
    assert_fails(lock_load(arena, "copy", &lock, &err), "toolchain[0].file");
}
END_TEST

START_TEST(credentials_are_taken_out_of_urls)
{
    static const char *const cases[][2] = {
        {"at https://u:p@w/d@host/a now", "at https://***@host/a now"},
        {"http://token@host/a?key=1 ftp://u:p@b", "http://***@host/a?*** ftp://***@b"},
        {"https://host/t/token/channel", "https://host/t/***/channel"},
        {"https://host/pkg@1.0/t/file", "https://host/pkg@1.0/t/file"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        ck_assert_str_eq(url_redact(arena, cases[i][0]), cases[i][1]);
}
END_TEST

static void compare_keys(const struct value *schema, const struct key *keys, const char *manual)
{
    const struct value *properties = value_get(schema, "properties"),
                       *required = value_get(schema, "required");
    size_t count = 0, required_count = 0;
    for (; keys->name; keys++, count++) {
        const struct value *property = value_get(properties, keys->name);
        ck_assert_msg(property, "the schema lacks %s", keys->name);
        assert_has(manual, keys->name);
        if (keys->example)
            ck_assert_str_eq(required->items[required_count++].text, keys->name);
        if (keys->object)
            compare_keys(keys->list ? value_get(property, "items") : property, keys->object,
                         manual);
    }
    ck_assert_uint_eq(properties->len, count);
    ck_assert_uint_eq(required ? required->len : 0, required_count);
}

START_TEST(the_json_schema_and_the_manual_have_every_key)
{
    const struct value *schema;
    assert_ok(document_load(arena, unit_source_path("docs/fabuild.schema.json"), &schema, &err));
    compare_keys(schema, manifest_keys, unit_read(unit_source_path("docs/manifest.md")));
}
END_TEST

/* 100 times as many packages as a toolchain has. */
START_TEST(a_lock_with_5000_packages_is_read_and_one_past_the_limits_is_not)
{
    assert_ok(load(CLEAN));
    struct lock lock = lock_for(&manifest);
    for (int i = 0; i < 5000; i++) {
        const char *name = str_format(arena, "p%d", i);
        vec_push(arena, &lock.toolchain,
                 (struct artifact){name, "1", "c", "s", name, "", 1,
                                   .sha256 = sha256_bytes(&i, sizeof i)});
    }
    assert_ok(lock_save(arena, "lock", &lock, &err) && lock_load(arena, "lock", &lock, &err));
    ck_assert_uint_eq(lock_list_files(arena, &lock).len, 5000);
    lock.toolchain.items[4000].sha256 = lock.toolchain.items[7].sha256;
    struct artifacts files = lock_list_files(arena, &lock);
    ck_assert_uint_eq(files.len, 4999);
    for (size_t i = 0; i < files.len; i++)
        ck_assert_str_eq(files.items[i].name, lock.toolchain.items[i + (i >= 4000)].name);

    ck_assert_int_eq(truncate("lock", DOCUMENT_MAX_BYTES + 1), 0);
    assert_fails(lock_load(arena, "lock", &lock, &err), "limit");
    struct buf wide = {.arena = arena};
    buf_puts(&wide, "[");
    for (int i = 0; i < DOCUMENT_MAX_VALUES; i++)
        buf_puts(&wide, "[],");
    assert_fails(load(wide.data), "The limit is 500000 keys and values");
    assert_fails(load(str_replace(arena, str_format(arena, "%*s", 100000, ""), " ", "[")),
                 "The limit is 32 levels");
}
END_TEST

UNIT_TESTS(the_json_schema_and_the_manual_have_every_key,
           a_lock_with_5000_packages_is_read_and_one_past_the_limits_is_not,
           other_spellings_mean_the_same, utf16_is_read_in_both_byte_orders,
           head_dims_are_sorted_and_unique, errors_name_the_place_and_the_cause,
           a_mangled_manifest_is_refused_or_has_a_stable_normal_form, init_chooses_pins_that_fit,
           arch_replaces_the_sms_and_is_checked,
           a_lock_of_format_1_is_read_and_written_back_unchanged, credentials_are_taken_out_of_urls)
