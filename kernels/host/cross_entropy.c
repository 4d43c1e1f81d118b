/* fabattn_loss.h: check, launch. */
#include "host/device.h"
#include "host/params.h"

#include "abi/loss.h"

#include <math.h>

/* Where the struct ended at first. */
#define FIRST_SIZE offsetof(fabattn_loss_params, reduction)

enum { MAX_CLASSES = 1 << 30 };

static fabattn_status read_params(fabattn_loss_params *p, const fabattn_loss_params *given)
{
    REQUIRE(given && given->size >= FIRST_SIZE,
            "params is NULL or too small; start from FABATTN_LOSS_PARAMS_INIT");
    FAB_TRY(fab_copy_versioned(p, sizeof *p, given, given->size));
    if (p->total_classes == 0)
        p->total_classes = p->classes;
    REQUIRE(p->dtype >= FABATTN_LOGITS_FP16 && p->dtype <= FABATTN_LOGITS_FP32,
            "dtype is %d, which is no fabattn_logits", p->dtype);
    REQUIRE(p->rows >= 0 && p->rows <= INT32_MAX, "rows is %lld; it must be from 0 to 2^31 - 1",
            (long long)p->rows);
    REQUIRE(p->classes >= 1 && p->classes <= MAX_CLASSES,
            "classes is %d; it must be from 1 to 2^30", p->classes);
    REQUIRE(p->total_classes >= p->classes && p->first_class >= 0 &&
                p->first_class <= p->total_classes - p->classes,
            "%d classes from first_class %lld on are not among total_classes %lld", p->classes,
            (long long)p->first_class, (long long)p->total_classes);
    REQUIRE(p->label_smoothing >= 0 && p->label_smoothing <= 1,
            "label_smoothing is %g; it must be from 0 to 1", (double)p->label_smoothing);
    REQUIRE(isfinite(p->logit_scale) && isfinite(p->lse_square_scale),
            "logit_scale and lse_square_scale must be finite");
    REQUIRE(p->reduction >= FABATTN_REDUCE_NONE && p->reduction <= FABATTN_REDUCE_MEAN,
            "reduction is %lld, which is no fabattn_reduction", (long long)p->reduction);
    REQUIRE(!p->reduction || p->total_classes == p->classes,
            "a shard (%d of %lld classes) cannot be reduced; join the shards' losses first",
            p->classes, (long long)p->total_classes);
    return FABATTN_OK;
}

static fabattn_status check_array(const char *name, const void *data, size_t alignment)
{
    REQUIRE(data, "%s is NULL", name);
    REQUIRE((uintptr_t)data % alignment == 0, "%s must be %d-byte aligned", name, (int)alignment);
    return FABATTN_OK;
}

static fabattn_status check_rows(const fabattn_loss_params *p, fabattn_pass pass)
{
    const size_t element = p->dtype == FABATTN_LOGITS_FP32 ? sizeof(float) : sizeof(uint16_t);
    FAB_TRY(check_array("logits", p->logits, element));
    FAB_TRY(check_array("labels", p->labels, sizeof *p->labels));
    FAB_TRY(check_array("lse", p->lse, sizeof(float)));
    if (pass == FABATTN_FORWARD) {
        REQUIRE(!p->lse_given || p->label_smoothing == 0, "lse_given excludes label_smoothing");
        if (p->z_losses)
            FAB_TRY(check_array("z_losses", p->z_losses, sizeof(float)));
        return check_array("losses", p->losses, sizeof(float));
    }
    REQUIRE(p->rows == 1 || p->dlogits_stride >= p->classes,
            "dlogits_stride is %lld, so rows of %d classes would overlap",
            (long long)p->dlogits_stride, p->classes);
    REQUIRE(p->rows == 1 || p->dlogits != p->logits || p->dlogits_stride == p->logits_stride,
            "dlogits is logits, so their strides must be the same");
    FAB_TRY(check_array("dlosses", p->dlosses, sizeof(float)));
    return check_array("dlogits", p->dlogits, element);
}

static fabattn_status check_reduction(const fabattn_loss_params *p, fabattn_pass pass)
{
    FAB_TRY(check_array("divisor", p->divisor, sizeof(float)));
    if (pass == FABATTN_BACKWARD)
        return FABATTN_OK;
    if (p->z_loss) {
        REQUIRE(p->z_losses || p->rows == 0, "z_loss is set, but z_losses is not");
        FAB_TRY(check_array("z_loss", p->z_loss, sizeof(float)));
    }
    return check_array("loss", p->loss, sizeof(float));
}

/* The kernel is the same in every dtype that the library was built in. */
static fabattn_status find_image(const struct fab_gpu *gpu, int *dtype)
{
    for (*dtype = 0; *dtype < FAB_DTYPE_COUNT; ++*dtype)
        if (gpu->images[FAB_VARIANT_cross_entropy][*dtype])
            return FABATTN_OK;
    return FAB_FAIL(NOT_BUILT, "the library has no cross-entropy for this GPU; rebuild the bundle");
}

static fabattn_status run(const fabattn_loss_params *params, fabattn_pass pass)
{
    struct fab_loss_args args = {0};
    const fabattn_loss_params *p = &args.p;
    FAB_TRY(read_params(&args.p, params));
    const bool reduces = p->reduction && pass == FABATTN_FORWARD;
    if (p->rows == 0 && !reduces)
        return FABATTN_OK;
    if (p->rows > 0)
        FAB_TRY(check_rows(p, pass));
    if (p->reduction)
        FAB_TRY(check_reduction(p, pass));
    if (pass == FABATTN_BACKWARD)
        args.spans = (int32_t)fab_ceil_div(p->classes, FAB_LOSS_SPAN);

    struct fab_kernel_call call = {.variant = FAB_VARIANT_cross_entropy,
                                   .blocks = p->rows * fab_max(args.spans, 1),
                                   .stream = p->stream,
                                   .parameters = (void *[]){&args}};
    struct fab_device *device = NULL;
    bool switched = false;
    FAB_TRY(fab_device_open(&device, p->device));
    FAB_TRY(find_image(fab_device_gpu(device), &call.dtype));
    FAB_TRY(fab_device_enter(device, &switched));
    fabattn_status status = p->rows > 0 ? fab_device_launch(device, &call) : FABATTN_OK;
    if (status == FABATTN_OK && reduces) {
        args.reduces = 1;
        call.blocks = 1;
        status = fab_device_launch(device, &call);
    }
    fab_device_leave(switched);
    return status;
}

fabattn_status fabattn_cross_entropy_forward(const fabattn_loss_params *params)
{
    return run(params, FABATTN_FORWARD);
}

fabattn_status fabattn_cross_entropy_backward(const fabattn_loss_params *params)
{
    return run(params, FABATTN_BACKWARD);
}
