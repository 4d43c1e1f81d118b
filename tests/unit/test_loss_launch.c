/* The cross-entropy's checks and launches, through its public header. */
#include "fabattn_loss.h"
#include "support/library.h"

static fabattn_loss_params loss_problem(int device)
{
    fabattn_loss_params p = FABATTN_LOSS_PARAMS_INIT;
    p.device = device;
    p.stream = STREAM;
    p.dtype = FABATTN_LOGITS_BF16;
    p.rows = 5;
    p.logits_stride = p.dlogits_stride = p.classes = 50257;
    p.logits = p.dlogits = address(1);
    p.labels = address(2);
    p.dlosses = p.losses = p.lse = address(3);
    return p;
}

START_TEST(cross_entropy_is_one_launch_on_every_gpu_or_a_named_refusal)
{
    load_driver("standin", "12040");
    for (int device = 0; device < DEVICES; device++) {
        const fabattn_loss_params p = loss_problem(device);
        ck_assert_int_eq(fabattn_cross_entropy_forward(&p), FABATTN_OK);
        ck_assert_int_eq(fabattn_cross_entropy_backward(&p), FABATTN_OK);
        const struct standin_launch *last = &driver_log()->launches[2 * device + 1];
        ck_assert(str_eq(last->symbol, "fab_cross_entropy") && last->device == device &&
                  last->stream == STREAM);
    }
    const char *const causes[] = {"label_smoothing", "total_classes", "labels is NULL",
                                  "strides",         "overlap",       "aligned"};
    fabattn_loss_params wrong[ARRAY_LEN(causes)], empty = FABATTN_LOSS_PARAMS_INIT;
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        wrong[i] = loss_problem(0);
    wrong[0].label_smoothing = 1.5F;
    wrong[1].first_class = 1;
    wrong[2].labels = NULL;
    wrong[3].dlogits_stride++;
    wrong[4].dlogits_stride = 0;
    wrong[5].logits = (char *)address(1) + 1;
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++) {
        ck_assert_int_eq(fabattn_cross_entropy_backward(&wrong[i]), FABATTN_ERROR_INVALID);
        assert_has(fabattn_last_error(), causes[i]);
    }
    empty.classes = 1;
    ck_assert_int_eq(fabattn_cross_entropy_forward(&empty), FABATTN_OK);
    ck_assert_int_eq(driver_log()->launch_count, 2 * DEVICES);
}
END_TEST

static fabattn_loss_params mean_problem(void)
{
    fabattn_loss_params p = loss_problem(HOPPER);
    p.reduction = FABATTN_REDUCE_MEAN;
    p.loss = p.divisor = address(4);
    return p;
}

static int loss_launches(const fabattn_loss_params *p, fabattn_pass pass)
{
    const int before = driver_log()->launch_count;
    const fabattn_status status = pass == FABATTN_FORWARD ? fabattn_cross_entropy_forward(p)
                                                          : fabattn_cross_entropy_backward(p);
    ck_assert_msg(status == FABATTN_OK, "%s", fabattn_last_error());
    return driver_log()->launch_count - before;
}

START_TEST(a_reduction_is_one_more_forward_launch_even_of_no_rows)
{
    load_driver("standin", "12040");
    fabattn_loss_params p = mean_problem();
    ck_assert_int_eq(loss_launches(&p, FABATTN_FORWARD), 2);
    const struct standin_launch *second = &driver_log()->launches[1];
    ck_assert(second->stream == STREAM && !second->programmatic);
    ck_assert_int_eq(loss_launches(&p, FABATTN_BACKWARD), 1);

    p.size = offsetof(fabattn_loss_params, reduction);
    ck_assert_int_eq(loss_launches(&p, FABATTN_FORWARD), 1);

    p = mean_problem();
    p.rows = 0;
    p.logits = p.labels = NULL;
    p.lse = p.losses = NULL;
    p.z_loss = p.loss;
    ck_assert_int_eq(loss_launches(&p, FABATTN_FORWARD), 1);
    ck_assert_int_eq(loss_launches(&p, FABATTN_BACKWARD), 0);
}
END_TEST

START_TEST(a_wrong_reduction_is_named_and_launches_nothing)
{
    load_driver("standin", "12040");
    const char *const causes[] = {
        "divisor is NULL", "no fabattn_reduction",          "a shard",  "loss is NULL",
        "z_losses is not", "z_loss must be 4-byte aligned", "too small"};
    fabattn_loss_params wrong[ARRAY_LEN(causes)];
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        wrong[i] = mean_problem();
    wrong[0].divisor = NULL;
    wrong[1].reduction = FABATTN_REDUCE_MEAN + 1;
    wrong[2].total_classes = wrong[2].classes + 1;
    wrong[3].loss = NULL;
    wrong[4].z_loss = wrong[5].z_losses = address(5);
    wrong[5].z_loss = (void *)((char *)address(6) + 2);
    wrong[6].size = offsetof(fabattn_loss_params, dlogits_stride);
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++) {
        ck_assert_int_eq(fabattn_cross_entropy_forward(&wrong[i]), FABATTN_ERROR_INVALID);
        assert_has(fabattn_last_error(), causes[i]);
    }
    ck_assert_int_eq(fabattn_cross_entropy_backward(&wrong[0]), FABATTN_ERROR_INVALID);
    ck_assert_int_eq(driver_log()->launch_count, 0);
}
END_TEST

UNIT_TESTS(cross_entropy_is_one_launch_on_every_gpu_or_a_named_refusal,
           a_reduction_is_one_more_forward_launch_even_of_no_rows,
           a_wrong_reduction_is_named_and_launches_nothing)
