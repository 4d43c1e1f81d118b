#include "core/file.h"
#include "core/memo.h"
#include "core/path.h"
#include "core/step.h"
#include "support/unit.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int runs;

static bool make(void *context, const char *temp, struct error *failure)
{
    runs++;
    ck_assert_int_eq(symlink("data", path_join(arena, temp, "link")), 0);
    return file_write_text(path_join(arena, temp, "data"), context, failure) &&
           file_write_text(path_join(arena, temp, "a b/\n\xff"), "odd", failure) &&
           file_write(path_join(arena, temp, "bin/tool"), "#!", 2, 0777, failure);
}

static struct step step_for(const char *input)
{
    struct strvec inputs = {0};
    vec_push(arena, &inputs, input);
    return (struct step){"out", step_key(&inputs), make, .context = (void *)input};
}

static void shell(const char *command)
{
    ck_assert_msg(system(command) == 0, "%s", command);
}

START_TEST(it_is_made_once_for_each_input)
{
    struct step one = step_for("one"), two = step_for("two");
    ck_assert_int_eq(step_check(&one, &err), STEP_ABSENT);
    assert_ok(step_run(&one, &err) && step_run(&one, &err));
    ck_assert_int_eq(runs, 1);
    ck_assert_int_eq(step_check(&two, &err), STEP_STALE);
    assert_ok(step_run(&two, &err));
    ck_assert_str_eq(unit_read("out/data"), "two");
    assert_ok(step_forget(&two, &err));
    ck_assert_int_eq(step_check(&two, &err), STEP_ABSENT);
}
END_TEST

START_TEST(every_kind_of_damage_is_named_and_mended)
{
    static const char *const cases[][2] = {
        {"rm out/data", "out/data has gone"},
        {"rm out/link", "out/link has gone"},
        {"rm -r out/bin", "out/bin/tool has gone"},
        {": >out/data", "out/data has changed"},
        {"cp -p out/data old && printf 1ne >out/data && touch -r old out/data",
         "out/data has changed"},
        {"chmod -x out/bin/tool", "out/bin/tool has changed"},
        {"ln -sf bin out/link", "out/link has changed"},
        {"rm out/link && printf data >out/link", "out/link has changed"},
        {"rm out/data && mkfifo out/data", "out/data has changed"},
        {"touch out/a", "out/a was added"},
        {"touch out/z", "out/z was added"},
        {"mkdir out/bin/__pycache__ && touch out/bin/__pycache__/x.pyc", "x.pyc was added"},
    };
    struct step step = step_for("one");
    assert_ok(step_run(&step, &err));
    for (int i = 0; i < (int)ARRAY_LEN(cases); i++) {
        shell(cases[i][0]);
        ck_assert_msg(step_check(&step, &err) == STEP_DAMAGED, "%s", cases[i][0]);
        assert_has(err.what, cases[i][1]);
        assert_ok(step_run(&step, &err));
        ck_assert_int_eq(runs, i + 2);
        ck_assert_int_eq(step_check(&step, &err), STEP_CURRENT);
    }
}
END_TEST

START_TEST(a_record_cut_anywhere_vouches_for_nothing)
{
    struct step step = step_for("one");
    char *record;
    size_t len;
    assert_ok(step_run(&step, &err) && file_read(arena, "out.step", SIZE_MAX, &record, &len, &err));
    for (len -= sizeof ""; len-- > 0;) {
        ck_assert_int_eq(truncate("out.step", (off_t)len), 0);
        ck_assert_int_ne(step_check(&step, &err), STEP_CURRENT);
    }
}
END_TEST

START_TEST(a_copy_new_dates_and_pythons_byte_code_are_no_damage)
{
    struct step step = step_for("one");
    step.python_writes = true;
    assert_ok(step_run(&step, &err));
    shell("cp -R out copy && rm -r out && mv copy out && touch -d 2001-01-01 out/data && "
          "mkdir out/bin/__pycache__ && touch out/bin/__pycache__/x.pyc");
    assert_ok(step_run(&step, &err));
    ck_assert_int_eq(runs, 1);
}
END_TEST

static bool make_then_die(void *context, const char *temp, struct error *failure)
{
    make(context, temp, failure);
    _exit(0);
}

static bool make_then_fail(void *context, const char *temp, struct error *failure)
{
    return make(context, temp, failure) && error_set(failure, "no luck");
}

START_TEST(a_run_that_fails_or_is_killed_counts_for_nothing)
{
    struct step step = step_for("one");
    step.make = make_then_fail;
    assert_fails(step_run(&step, &err), "no luck");
    ck_assert(!file_exists("out") && !file_exists("out.partial"));

    step.make = make_then_die;
    if (fork() == 0)
        step_run(&step, &err);
    wait(NULL);
    ck_assert(file_exists("out.partial"));
    ck_assert_int_eq(step_check(&step, &err), STEP_ABSENT);
    step.make = make;
    assert_ok(step_run(&step, &err));
    ck_assert(!file_exists("out.partial"));
}
END_TEST

START_TEST(an_older_releases_folder_is_adopted_and_then_checked)
{
    struct step step = step_for("one");
    step.adopt = file_is_dir;
    assert_ok(file_write_text("out/data", "old", &err) && step_run(&step, &err));
    ck_assert_int_eq(runs, 0);
    assert_ok(file_write_text("out/data", "bad", &err) && step_run(&step, &err));
    ck_assert_str_eq(unit_read("out/data"), "one");
}
END_TEST

static bool amend(void *context, const char *dir, struct error *failure)
{
    return file_write_text(path_join(arena, dir, "data"), context, failure) &&
           !str_eq(context, "fails");
}

START_TEST(only_an_undamaged_folder_of_the_same_base_is_amended)
{
    static const struct {
        const char *before, *input, *base;
        int runs;
    } cases[] = {{":", "one", "a", 1},
                 {":", "two", "a", 1},
                 {":", "two", "b", 2},
                 {": >out/bin/tool", "one", "b", 3},
                 {":", "fails", "b", 4}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct step step = step_for(cases[i].input);
        step.amend = amend;
        step.base = sha256_bytes(cases[i].base, 1);
        shell(cases[i].before);
        assert_ok(step_run(&step, &err));
        ck_assert_int_eq(runs, cases[i].runs);
        ck_assert_int_eq(step_check(&step, &err), STEP_CURRENT);
        ck_assert_str_eq(unit_read("out/data"), cases[i].input);
    }
}
END_TEST

START_TEST(a_memo_holds_until_it_or_its_folder_changes)
{
    static const char *const changes[] = {
        "cp -p out/data old && printf 1ne >out/data && touch -r old out/data",
        "touch out/bin/new",
        "chmod -x out/bin/tool",
        "sed -i s/^./x/ memo",
        "truncate -s -1 memo",
        "rm -r out"};
    struct digest value = sha256_bytes("", 0), got;
    assert_ok(dir_make("out", &err) && make("one", "out", &err));
    for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
        memo_save("memo", "out", &value);
        ck_assert(memo_load("memo", "out", &got) && digest_eq(&got, &value));
        shell(changes[i]);
        ck_assert_msg(!memo_load("memo", "out", &got), "%s", changes[i]);
    }
}
END_TEST

UNIT_TESTS(only_an_undamaged_folder_of_the_same_base_is_amended,
           a_memo_holds_until_it_or_its_folder_changes, it_is_made_once_for_each_input,
           every_kind_of_damage_is_named_and_mended, a_record_cut_anywhere_vouches_for_nothing,
           a_copy_new_dates_and_pythons_byte_code_are_no_damage,
           a_run_that_fails_or_is_killed_counts_for_nothing,
           an_older_releases_folder_is_adopted_and_then_checked)
