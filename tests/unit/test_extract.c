#include "archive/compressor.h"
#include "archive/extract.h"
#include "core/file.h"
#include "support/unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <libdeflate.h>
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>

#define HARD_LINK ((mode_t)0)

/* `text` is a file's content, or a link's target. */
struct item {
    const char *name;
    mode_t mode;
    const char *text;
};

static void write_archive(const char *path, const struct item *items)
{
    struct archive *writer = archive_write_new();
    ck_assert_int_eq(archive_write_set_format_filter_by_ext(writer, path), ARCHIVE_OK);
    ck_assert_int_eq(archive_write_open_filename(writer, path), ARCHIVE_OK);
    for (; items->name; items++) {
        struct archive_entry *entry = archive_entry_new();
        size_t size = S_ISREG(items->mode) ? strlen(items->text) : 0;
        archive_entry_set_pathname(entry, items->name);
        archive_entry_set_mode(entry, items->mode == HARD_LINK ? S_IFREG : items->mode);
        archive_entry_set_size(entry, (la_int64_t)size);
        if (S_ISLNK(items->mode))
            archive_entry_set_symlink(entry, items->text);
        if (items->mode == HARD_LINK)
            archive_entry_set_hardlink(entry, items->text);
        ck_assert_int_ge(archive_write_header(writer, entry), ARCHIVE_WARN);
        ck_assert_int_eq(archive_write_data(writer, items->text, size), size);
        archive_entry_free(entry);
    }
    ck_assert_int_eq(archive_write_free(writer), ARCHIVE_OK);
}

static bool extract(const char *path, const struct extract_options *options)
{
    assert_ok(file_remove_tree("out", &err) && dir_make("out", &err));
    return extract_archive(path, "out", options, &err);
}

static const struct item good[] = {
    {"./", S_IFDIR | 0555, ""},
    {"lib64/a", S_IFREG | 0755, "program"},
    {"lib", S_IFLNK, "lib64"},
    {"lib/caf\xc3\xa9", S_IFREG | 0444, "through a link"},
    {"bin/a", S_IFLNK, "../lib/a"},
    {"bin/b", HARD_LINK, "lib64/a"},
    {0},
};

START_TEST(files_and_links_come_out_of_every_format)
{
    const char *paths[] = {"a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        write_archive(paths[i], good);
        assert_ok(extract(paths[i], NULL));
        ck_assert_str_eq(unit_read("out/bin/a"), "program");
        ck_assert_str_eq(unit_read("out/bin/b"), "program");
        ck_assert_str_eq(unit_read("out/lib64/caf\xc3\xa9"), "through a link");
        ck_assert_int_eq(access("out/lib64/a", X_OK), 0);
    }
}
END_TEST

START_TEST(nothing_gets_out_of_the_folder)
{
    static const struct {
        struct item items[4];
        const char *reason;
    } cases[] = {
        {{{"../x", S_IFREG, ""}}, "not a path inside"},
        {{{"a/../../x", S_IFREG, ""}}, "not a path inside"},
        {{{"/proc/self/cwd/x", S_IFREG, ""}}, "not a path inside"},
        {{{"a", S_IFLNK, "/proc/self/cwd"}, {"a/x", S_IFREG, ""}}, "leads out"},
        {{{"a/b", S_IFLNK, "../.."}, {"a/b/x", S_IFREG, ""}}, "leads out"},
        {{{"a", S_IFLNK, "."}, {"a/b", S_IFLNK, ".."}, {"b/x", S_IFREG, ""}}, "leads out"},
        {{{"a", S_IFLNK, "."}, {"b", S_IFLNK, "a/.."}, {"b/x", S_IFREG, ""}}, "leads out"},
        {{{"a/b", S_IFLNK, ".."}, {"c", HARD_LINK, "a/b"}, {"c/x", S_IFREG, ""}}, "hard link"},
        {{{"a", HARD_LINK, "../a.tar"}}, "hard link"},
        {{{"a", S_IFCHR, ""}}, "device"},
        {{{"a", S_IFIFO, ""}}, "pipe"},
        {{{"a", S_IFREG | S_ISUID, ""}}, "setuid"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        write_archive("a.tar", cases[i].items);
        assert_fails(extract("a.tar", NULL), cases[i].reason);
        ck_assert_msg(!file_exists("x"), "case %zu got out", i);
    }
}
END_TEST

START_TEST(limits_and_damage_are_reported)
{
    write_archive("a.tar.gz", good);
    assert_fails(extract("a.tar.gz", &(struct extract_options){.max_entries = 5}), "5 entries");
    assert_fails(extract("a.tar.gz", &(struct extract_options){.max_bytes = 20}), "limit of 20 B");
    ck_assert_int_eq(truncate("a.tar.gz", 100), 0);
    assert_fails(extract("a.tar.gz", NULL), "damaged");
    ck_assert_int_eq(truncate("a.tar.gz", 0), 0);
    assert_fails(extract("a.tar.gz", NULL), "damaged");
    assert_fails(extract("absent.tar", NULL), "No such file");
}
END_TEST

static void add_member(struct buf *file, const char *data, size_t len)
{
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(1);
    size_t room = libdeflate_gzip_compress_bound(state, len);
    char *packed = arena_alloc(arena, room, 1);
    buf_add(file, packed, libdeflate_gzip_compress(state, data, len, packed, room));
    libdeflate_free_compressor(state);
}

START_TEST(gzip_members_of_any_size_are_one_stream)
{
    enum { BLOCK = COMPRESSOR_BLOCK_SIZE };
    const char *text = str_format(arena, "%*s", 2 * BLOCK, "end");
    write_archive("a.tar", (struct item[]){{"a", S_IFREG | 0644, text}, {0}});
    char *tar;
    size_t len;
    assert_ok(file_read(arena, "a.tar", SIZE_MAX / 2, &tar, &len, &err));
    static const size_t sizes[][3] = {{BLOCK, 0, BLOCK}, {BLOCK + 1, 1, 1}, {4096, BLOCK + 1, 1}};
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        struct buf file = {.arena = arena};
        size_t done = 0;
        for (size_t j = 0; j < ARRAY_LEN(sizes[i]); done += sizes[i][j++])
            add_member(&file, tar + done, sizes[i][j]);
        add_member(&file, tar + done, len - done);
        assert_ok(file_write("a.tar.gz", file.data, file.len, 0666, &err));
        assert_ok(extract("a.tar.gz", NULL));
        assert_ok(file_read(arena, "out/a", SIZE_MAX / 2, &file.data, NULL, &err));
        ck_assert(str_eq(file.data, text));
        ck_assert_int_eq(truncate("a.tar.gz", (off_t)file.len / 2), 0);
        assert_fails(extract("a.tar.gz", NULL), "damaged");
    }
}
END_TEST

START_TEST(a_name_marked_as_utf8_is_kept_in_the_c_locale)
{
    static const struct item items[] = {{"caf\xc3\xa9", S_IFREG | 0644, "text"}, {0}};
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    write_archive("a.zip", items);
    setlocale(LC_CTYPE, "C");
    assert_ok(extract("a.zip", NULL));
    ck_assert_str_eq(unit_read("out/caf\xc3\xa9"), "text");
}
END_TEST

UNIT_TESTS(gzip_members_of_any_size_are_one_stream, a_name_marked_as_utf8_is_kept_in_the_c_locale,
           files_and_links_come_out_of_every_format, nothing_gets_out_of_the_folder,
           limits_and_damage_are_reported)
