/* The attention library's checks of its parameters, which come before any GPU is chosen. */
#include "host/params.h"
#include "support/attention.h"
#include "support/unit.h"

#include <stddef.h>

/* The error, or "" if they are taken. */
static const char *refusal(const fabattn_params *given, fabattn_pass pass)
{
    fabattn_params p;
    return fab_params_read(&p, given, pass) == FABATTN_OK ? "" : fabattn_last_error();
}

START_TEST(bad_parameters_are_named)
{
    static const struct {
        size_t offset;
        int32_t value;
        const char *text;
    } cases[] = {
        {offsetof(fabattn_params, size), 8, "start from FABATTN_PARAMS_INIT"},
        {offsetof(fabattn_params, dtype), 3, "dtype is 3"},
        {offsetof(fabattn_params, batch), -1, "batch is -1"},
        {offsetof(fabattn_params, kv_heads), 3, "a multiple of kv_heads"},
        {offsetof(fabattn_params, head_dim), 520, "from 8 to 512"},
        {offsetof(fabattn_params, head_dim), 60, "a multiple of 8"},
        {offsetof(fabattn_params, seqlen_k), INT32_MAX, "seqlen_k is"},
        {offsetof(fabattn_params, seqlen_new), 1, "need seqused_k"},
        {offsetof(fabattn_params, batch), 1 << 27, "split the batch"},
    };
    for (size_t i = 0; i < FAB_COUNT(cases); i++) {
        fabattn_params p = training();
        memcpy((char *)&p + cases[i].offset, &cases[i].value, sizeof cases[i].value);
        assert_has(refusal(&p, FABATTN_FORWARD), cases[i].text);
    }
}
END_TEST

START_TEST(a_newer_struct_is_taken_while_its_new_fields_are_zero)
{
    struct {
        fabattn_params known;
        int64_t added;
    } newer = {training(), 0};
    newer.known.size = sizeof newer;
    ck_assert_str_eq(refusal(&newer.known, FABATTN_FORWARD), "");
    newer.added = 1;
    assert_has(refusal(&newer.known, FABATTN_FORWARD), "newer than this library");
}
END_TEST

START_TEST(what_a_bias_cannot_go_with_is_named)
{
    fabattn_params p = training();
    p.dbias = (fabattn_tensor){on_device, .row_stride = p.seqlen_k};
    assert_has(refusal(&p, FABATTN_BACKWARD), "bias is not");
    p.bias = p.dbias;
    ck_assert_str_eq(refusal(&p, FABATTN_BACKWARD), "");
    p.deterministic = 1;
    assert_has(refusal(&p, FABATTN_BACKWARD), "give it whole");
    p.softcap = 30;
    assert_has(refusal(&p, FABATTN_BACKWARD), "with a softcap");
    p.seqused_k = on_device;
    assert_has(refusal(&p, FABATTN_FORWARD), "put the lengths");
}
END_TEST

UNIT_TESTS(bad_parameters_are_named, a_newer_struct_is_taken_while_its_new_fields_are_zero,
           what_a_bias_cannot_go_with_is_named)
