/* The parts of pack that no real bundle drives to their edges. */
#include "archive/compressor.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/proc.h"
#include "support/unit.h"

#include <unistd.h>

enum { BLOCK = 2 << 20 };

static bool collect(void *buf, const void *data, size_t len, struct error *error)
{
    (void)error;
    buf_add(buf, data, len);
    return true;
}

static bool refuse(void *context, const void *data, size_t len, struct error *error)
{
    (void)context, (void)data, (void)len;
    return error_set(error, "the disk is full");
}

static char *noise(size_t len)
{
    char *data = arena_alloc(arena, len, 1);
    for (size_t i = 0; i < len; i++)
        data[i] = (char)unit_random();
    return data;
}

START_TEST(the_usual_tools_read_noise_of_any_length_back)
{
    const size_t lengths[] = {1, BLOCK, 5 * (size_t)BLOCK + 1};
    const char *const tools[] = {[COMPRESSION_GZIP] = "gzip", [COMPRESSION_ZSTD] = "zstd"};
    const char *const names[] = {[COMPRESSION_GZIP] = "x.gz", [COMPRESSION_ZSTD] = "x.zst"};
    const char *data = noise(lengths[2]);
    for (size_t i = 0; i < 2 * ARRAY_LEN(lengths); i++) {
        enum compression kind = i % 2 ? COMPRESSION_GZIP : COMPRESSION_ZSTD;
        size_t len = lengths[i / 2], read_len;
        struct buf packed = {.arena = arena};
        struct compressor *compressor = compressor_start(arena, kind, NULL, collect, &packed);
        assert_ok(compressor_add(compressor, data, len / 3, &err));
        assert_ok(compressor_add(compressor, data + len / 3, len - len / 3, &err));
        assert_ok(compressor_finish(compressor, &err));
        compressor_stop(compressor);

        struct proc_spec spec = {.argv = (const char *[]){tools[kind], "-df", names[kind], NULL}};
        struct proc_result result;
        char *read_back;
        assert_ok(file_write(names[kind], packed.data, packed.len, 0666, &err));
        assert_ok(proc_check(arena, &spec, &result, &err));
        assert_ok(file_read(arena, "x", len, &read_back, &read_len, &err));
        ck_assert(read_len == len && memcmp(read_back, data, len) == 0);
    }
}
END_TEST

static struct buf compress(const char *data, size_t len, struct blocks *blocks)
{
    struct buf packed = {.arena = arena};
    struct compressor *compressor =
        compressor_start(arena, COMPRESSION_GZIP, blocks, collect, &packed);
    assert_ok(compressor_add(compressor, data, len, &err) && compressor_finish(compressor, &err));
    compressor_stop(compressor);
    return packed;
}

/* A mark in the earlier archive shows which blocks came from there. */
START_TEST(a_block_is_compressed_once)
{
    char *data = noise(2 * (size_t)BLOCK);
    struct blocks first = {.arena = arena}, second = first, other = first;
    struct buf old = compress(data, 2 * (size_t)BLOCK, &first);
    struct digest sha256 = sha256_bytes(old.data, old.len), wrong = sha256_bytes("", 0);
    blocks_save(&first, "index", &sha256);
    old.data[0] = old.data[old.len - 1] = '!';
    assert_ok(file_write("old.gz", old.data, old.len, 0666, &err));

    data[BLOCK] ^= 1;
    struct buf clean = compress(data, 2 * (size_t)BLOCK, NULL);
    blocks_load(&second, "index", "old.gz", &sha256);
    struct buf new = compress(data, 2 * (size_t)BLOCK, &second);
    ck_assert(new.len == clean.len &&new.data[0] == '!');
    ck_assert_mem_eq(new.data + 1, clean.data + 1, clean.len - 1);
    blocks_load(&other, "index", "old.gz", &wrong);
    ck_assert_int_eq(compress(data, 2 * (size_t)BLOCK, &other).data[0], clean.data[0]);
}
END_TEST

START_TEST(a_failed_write_reaches_the_caller)
{
    struct compressor *compressor = compressor_start(arena, COMPRESSION_ZSTD, NULL, refuse, NULL);
    assert_ok(compressor_add(compressor, "x", 1, &err));
    assert_fails(compressor_finish(compressor, &err), "the disk is full");
    compressor_stop(compressor);
}
END_TEST

static void make_links(void)
{
    static const char *const links[][2] = {
        {"file", "tree/a/same"}, {"a", "tree/b"},       {"absent", "tree/dangling"},
        {"..", "tree/a/up"},     {"loop", "tree/loop"}, {"../c", "tree/a/to-c"},
        {"../a", "tree/c/to-a"},
    };
    assert_ok(file_write_text("tree/a/file", "text", &err));
    assert_ok(dir_make("tree/c", &err));
    for (size_t i = 0; i < ARRAY_LEN(links); i++)
        ck_assert_int_eq(symlink(links[i][0], links[i][1]), 0);
}

START_TEST(links_become_copies_and_cycles_end)
{
    make_links();
    assert_ok(tree_copy("tree", "tree", "copy", &err));
    assert_ok(tree_resolve_links("tree", &err));
    for (int i = 0; i < 2; i++) {
        struct strvec files;
        assert_ok(dir_list_tree(arena, i ? "copy" : "tree", &files, &err));
        ck_assert_str_eq(strvec_join(arena, &files, " "),
                         "a/file a/same b/file b/same c/to-a/file c/to-a/same");
    }
    assert_ok(file_write_text("tree/a/file", "changed", &err));
    ck_assert_str_eq(unit_read("tree/b/same"), "text");
}
END_TEST

START_TEST(a_link_out_of_the_folder_is_refused)
{
    assert_ok(file_write_text("tree-secret", "", &err));
    assert_ok(dir_make("tree", &err));
    ck_assert_int_eq(symlink("../tree-secret", "tree/out"), 0);
    assert_fails(tree_copy("tree", "tree", "copy", &err), "leads out of its folder");
    assert_fails(tree_resolve_links("tree", &err), "leads out of its folder");
}
END_TEST

UNIT_TESTS(the_usual_tools_read_noise_of_any_length_back, a_block_is_compressed_once,
           a_failed_write_reaches_the_caller, links_become_copies_and_cycles_end,
           a_link_out_of_the_folder_is_refused)
