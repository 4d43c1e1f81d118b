#include "archive/archive_writer.h"
#include "core/file.h"
#include "core/path.h"
#include "core/proc.h"
#include "python/wheel_install.h"
#include "support/unit.h"

#include <unistd.h>

#define SITE "env/lib/python3.12/site-packages/"

/* Adds a wheel of the given members: name, text, name, text ... */
#define add_wheel(wheels, name, ...)                                                               \
    add_wheel_list((wheels), (name), (const char *const[]){__VA_ARGS__, NULL})

static void add_wheel_list(struct wheel_files *wheels, const char *name, const char *const *members)
{
    struct archive_job zip = {.kind = ARCHIVE_ZIP, .root = name, .top = ""};
    const char *path = str_format(arena, "%s-1-py3-none-any.whl", name);
    struct digest digest;
    assert_ok(file_write_text(str_format(arena, "%s/%s-1.dist-info/WHEEL", name, name),
                              "Wheel-Version: 1.0\n", &err));
    for (; *members; members += 2)
        assert_ok(file_write_text(path_join(arena, name, members[0]), members[1], &err));
    assert_ok(dir_list_tree(arena, name, &zip.files, &err));
    assert_ok(archive_create(&zip, path, &digest, &err));
    vec_push(arena, wheels, (struct wheel_file){path, .path = path});
}

START_TEST(every_kind_of_file_reaches_its_place)
{
    struct wheel_files wheels = {0};
    add_wheel(&wheels, "a", "a/x,y.py", "", "a-1.data/platlib/a/z.py", "z", "a-1.data/headers/a.h",
              "h", "a-1.data/data/share/a.txt", "d", "a-1.data/scripts/py", "#!pythonw\r\npass\n",
              "a-1.data/scripts/sh", "#!/bin/sh\n", "a-1.dist-info/RECORD", "stale");
    assert_ok(wheels_install(&wheels, "env", "3.12.4", &err));
    ck_assert_str_eq(unit_read(SITE "a/z.py"), "z");
    ck_assert_str_eq(unit_read("env/include/python3.12/a/a.h"), "h");
    ck_assert_str_eq(unit_read("env/share/a.txt"), "d");
    ck_assert_str_eq(unit_read("env/bin/py"), WHEEL_SHEBANG "\npass\n");
    ck_assert(access("env/bin/py", X_OK) == 0 && access("env/bin/sh", X_OK) == 0);
    ck_assert(!file_exists(SITE "a-1.data"));
    const char *record = unit_read(SITE "a-1.dist-info/RECORD");
    assert_has(record, "\n\"a/x,y.py\",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n");
    assert_has(record, "../../../bin/py,sha256=");
    assert_has(record, "\na-1.dist-info/RECORD,,\n");
}
END_TEST

START_TEST(a_large_file_keeps_its_stated_hash_if_the_size_is_right)
{
    struct wheel_files wheels = {0};
    const char *large = str_format(arena, "%*s", 1 << 20, "");
    add_wheel(&wheels, "a", "kept", large, "resized", large, "small", "", "a-1.dist-info/RECORD",
              "kept,sha256=X,1048576\r\nresized,sha256=X,1\r\nsmall,sha256=X,0\r\n");
    assert_ok(wheels_install(&wheels, "env", "3.12.4", &err));
    assert_has(unit_read(SITE "a-1.dist-info/RECORD"),
               "\nkept,sha256=X,1048576\n"
               "resized,sha256=-VSsiwCfllwFJRnE4eOVqfFTKFlqKx6vNz10_n4Wml8,1048576\n"
               "small,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n");
}
END_TEST

START_TEST(an_entry_point_becomes_a_script_that_runs)
{
    struct wheel_files wheels = {0};
    const char *points = "[plugins]\nother = a\n\n[console_scripts]\r\n# why\r\n \r\n"
                         "my-tool=a.cli : App.run [colour]\r\n";
    add_wheel(&wheels, "a", "a/cli.py", "class App:\n    def run(): return 7\n",
              "a-1.dist-info/entry_points.txt", points);
    assert_ok(wheels_install(&wheels, "env", "3.12", &err));
    struct proc_spec spec = {
        .argv = (const char *const[]){"env/bin/my-tool", NULL},
        .env = proc_env_with(arena, (const char *const[]){"PYTHONPATH=" SITE, NULL}),
    };
    struct proc_result result;
    assert_ok(proc_run(arena, &spec, &result, &err));
    ck_assert_int_eq(result.status, 7);
    ck_assert(!file_exists("env/bin/other"));
}
END_TEST

START_TEST(wheels_share_a_folder_and_the_later_file_stays)
{
    struct wheel_files wheels = {0};
    for (int i = 0; i < 9; i++) {
        const char *name = str_format(arena, "w%d", i);
        add_wheel(&wheels, name, "ns/shared", name, path_join(arena, "ns", name), "");
    }
    struct strvec names;
    assert_ok(wheels_install(&wheels, "env", "3.12", &err));
    ck_assert_str_eq(unit_read(SITE "ns/shared"), "w8");
    assert_ok(dir_list(arena, SITE "ns", &names, &err));
    ck_assert_uint_eq(names.len, 10);
    assert_ok(dir_list(arena, "env", &names, &err));
    ck_assert_str_eq(strvec_join(arena, &names, " "), "lib share");
}
END_TEST

START_TEST(a_malformed_wheel_is_refused_by_name)
{
    static const char *const cases[][3] = {
        {"a-1.dist-info/WHEEL", "Wheel-Version: 2.0\n", "Wheel-Version is not 1"},
        {"b-1.dist-info/WHEEL", "", "exactly one .dist-info"},
        {"a-1.data/other/x", "", "other/x belongs nowhere"},
        {"a-1.dist-info/entry_points.txt", "[console_scripts]\n../x = a:b", "../x = a:b"},
        {"a-1.dist-info/entry_points.txt", "[console_scripts]\nx = a:b();c", "MODULE:FUNCTION"},
        {"a-1.dist-info/entry_points.txt", "[console_scripts]\nx", "MODULE:FUNCTION"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct wheel_files wheels = {0};
        assert_ok(file_remove_tree("a", &err));
        add_wheel(&wheels, "a", cases[i][0], cases[i][1]);
        assert_fails(wheels_install(&wheels, "env", "3.12", &err), cases[i][2]);
        assert_has(err.what, "a-1-py3-none-any.whl");
    }
}
END_TEST

UNIT_TESTS(a_large_file_keeps_its_stated_hash_if_the_size_is_right,
           every_kind_of_file_reaches_its_place, an_entry_point_becomes_a_script_that_runs,
           wheels_share_a_folder_and_the_later_file_stays, a_malformed_wheel_is_refused_by_name)
