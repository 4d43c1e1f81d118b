/* The attention library's choices, which need no GPU: images, kernels and schedules. */
#include "host/planner.h"
#include "support/attention.h"
#include "support/unit.h"

enum { KIB = 1024, MIB = 1024 * 1024, MAX_IMAGES = 512 };

static const struct fab_gpu t4 = {.sm = 75,
                                  .multiprocessors = 40,
                                  .l2_bytes = 4 * MIB,
                                  .shared_per_block = 64 * KIB,
                                  .shared_per_multiprocessor = 64 * KIB};
static const struct fab_gpu a100 = {.sm = 80,
                                    .multiprocessors = 108,
                                    .l2_bytes = 40 * MIB,
                                    .shared_per_block = 163 * KIB,
                                    .shared_per_multiprocessor = 164 * KIB};
static const struct fab_gpu rtx3090 = {.sm = 86,
                                       .multiprocessors = 82,
                                       .l2_bytes = 6 * MIB,
                                       .shared_per_block = 99 * KIB,
                                       .shared_per_multiprocessor = 100 * KIB};
static const struct fab_gpu h100 = {.sm = 90,
                                    .multiprocessors = 132,
                                    .l2_bytes = 50 * MIB,
                                    .shared_per_block = 227 * KIB,
                                    .shared_per_multiprocessor = 228 * KIB};

static struct fab_image images[MAX_IMAGES];
static size_t image_count;
static struct fab_gpu gpu;
static struct fab_plan plan;
static enum fab_budget budget = FAB_FASTEST;

static bool is_built_for(enum fab_family family, int sm, bool ptx)
{
    if (fab_family_has(family, FAB_TMA))
        return sm == 90 && !ptx;
    return family == FAB_FAMILY_common || (family == FAB_FAMILY_sm75) == (sm == 75);
}

/* Adds what a build for `sm` holds, up to a head dim. */
static void build(int sm, bool ptx, int dtypes, int max_head_dim)
{
    for (size_t i = 0; i < FAB_VARIANT_COUNT; i++) {
        const struct fab_variant *variant = &fab_variants[i];
        if (!is_built_for(variant->shape.family, sm, ptx) ||
            fab_max(variant->shape.head_dim, variant->shape.head_dim_v) > max_head_dim)
            continue;
        for (int dtype = 0; dtype < dtypes; dtype++)
            if ((dtype == FABATTN_FP8) == fab_family_has(variant->shape.family, FAB_E4M3))
                images[image_count++] = (struct fab_image){variant->name, dtype, sm, NULL, ptx};
    }
}

static fabattn_status open_gpu(const struct fab_gpu *which)
{
    gpu = *which;
    return fab_gpu_match(&gpu, images, image_count);
}

static void use(const struct fab_gpu *which)
{
    image_count = 0;
    build(which->sm, false, which->sm < 80 ? 1 : FAB_DTYPE_COUNT, FABATTN_MAX_HEAD_DIM);
    ck_assert_int_eq(open_gpu(which), FABATTN_OK);
}

static fabattn_params decoding(int batch, int keys)
{
    fabattn_params p = training();
    p.batch = batch;
    p.heads = 32;
    p.kv_heads = 8;
    p.seqlen_q = 1;
    p.seqlen_k = keys;
    p.seqused_k = on_device;
    return p;
}

/* The kernel's name, or else the error. */
static const char *choice(const fabattn_params *given, fabattn_pass pass)
{
    fabattn_params p;
    if (fab_params_read(&p, given, pass) != FABATTN_OK ||
        fab_plan_make(&plan, &p, pass, &gpu, budget) != FABATTN_OK)
        return fabattn_last_error();
    return fab_variants[plan.variant].name;
}

START_TEST(a_cubin_serves_its_major_sm_upwards)
{
    build(80, false, 1, 64);
    ck_assert_int_eq(open_gpu(&rtx3090), FABATTN_OK);
    ck_assert_int_eq(gpu.code_sm, 80);
    ck_assert_int_eq(open_gpu(&t4), FABATTN_ERROR_WRONG_ARCH);
    ck_assert_int_eq(open_gpu(&h100), FABATTN_ERROR_WRONG_ARCH);
    assert_has(fabattn_last_error(), "is SM 9.0, but the library was built for SM 8.0;");
    assert_has(fabattn_last_error(), "fabuild compile --arch 9.0");
}
END_TEST

START_TEST(ptx_is_the_last_resort_and_the_newest_is_taken)
{
    build(75, true, 1, 64);
    build(86, true, 1, 64);
    build(80, false, 1, 64);
    ck_assert_int_eq(open_gpu(&rtx3090), FABATTN_OK);
    ck_assert(gpu.code_sm == 80 && !gpu.images[FAB_VARIANT_combine][FABATTN_FP16]->ptx);
    ck_assert_int_eq(open_gpu(&h100), FABATTN_OK);
    ck_assert(gpu.code_sm == 86 && gpu.images[FAB_VARIANT_combine][FABATTN_FP16]->ptx);
}
END_TEST

START_TEST(an_h100_trains_on_its_own_kernels_unless_told_not_to)
{
    use(&h100);
    fabattn_params p = training();
    p.causal = 1;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_long_d128");
    ck_assert_int_eq(plan.blocks, h100.multiprocessors);

    p.window_left = 100;
    p.kv_heads = 4;
    p.head_dim = 72;
    p.cu_seqlens_q = p.cu_seqlens_k = on_device;
    p.total_q = p.total_k = 9000;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d80");
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_plain_d80");
    p.softcap = 30;
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_softcap_d128");
    p.kernel = "sm80";
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm80_forward_plain_d96");
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm80_backward_general_d96");
}
END_TEST

START_TEST(a_narrow_v_dropout_and_a_cache_have_hopper_kernels)
{
    use(&h100);
    fabattn_params p = training();
    p.head_dim = 192;
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_plain_d192");
    p.head_dim_v = 128;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d192_v128");
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_plain_d192_v128");

    p = training();
    p.dropout_p = 0.1F;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_dropout_d128");
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_dropout_d128");

    p = training();
    p.seqused_k = on_device;
    p.causal = 1;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_long_d128");
    p.block_table = on_device;
    for (p.page_size = 1; p.page_size <= 16; p.page_size++)
        ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_prefill_d128");
    p.seqlen_q = 256;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_split_d128");
}
END_TEST

START_TEST(a_mask_takes_room_only_along_the_dimensions_that_it_has)
{
    use(&h100);
    fabattn_params p = training();
    const uint64_t entries = (uint64_t)p.seqlen_q * (uint64_t)p.seqlen_k;
    p.mask = (fabattn_tensor){on_device, .row_stride = p.seqlen_k};
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_bias_d128");
    ck_assert_uint_eq(plan.region_bytes[FAB_REGION_MASK_BITS], entries / 8);
    p.mask = (fabattn_tensor){on_device, .batch_stride = p.seqlen_k};
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_bias_d128");
    ck_assert_uint_eq(plan.region_bytes[FAB_REGION_MASK_BITS], p.batch * p.seqlen_k * 128 / 8);
    ck_assert(plan.mask.skips);
    p.deterministic = 1;
    p.kernel = "sm80";
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm80_backward_general_d128");
    ck_assert(!plan.mask.skips && plan.region_bytes[FAB_REGION_MASK_BITS] == 0);
}
END_TEST

START_TEST(a_bias_and_its_gradient_have_a_hopper_kernel)
{
    use(&h100);
    fabattn_params p = training();
    p.bias = p.dbias = (fabattn_tensor){on_device, .row_stride = p.seqlen_k};
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm90_backward_bias_d128");
}
END_TEST

START_TEST(only_the_last_heads_are_cut_to_end_a_backward_pass_evenly)
{
    use(&h100);
    fabattn_params p = training();
    p.batch = 1;
    p.heads = p.kv_heads = 12;
    p.seqlen_q = p.seqlen_k = 32768; /* 23 waves and a quarter */
    choice(&p, FABATTN_BACKWARD);
    ck_assert(plan.key_tiles.parts > 1 && plan.key_tiles.uncut_lanes == 11);
    ck_assert_uint_eq(plan.region_bytes[FAB_REGION_PARTIAL],
                      sizeof(float) * plan.key_tiles.parts * p.seqlen_k * 2 * p.head_dim);
}
END_TEST

START_TEST(other_options_fall_to_the_general_kernels)
{
    use(&h100);
    fabattn_params options[] = {training(), training(), training()};
    options[0].dropout_p = 0.1F;
    options[0].softcap = 30;
    options[1].alibi_slopes = (const float *)on_device;
    options[2].scale = -1;
    for (size_t i = 0; i < FAB_COUNT(options); i++) {
        ck_assert_str_eq(choice(&options[i], FABATTN_FORWARD), "sm80_forward_general_d128");
        options[i].kernel = "sm90";
        assert_has(choice(&options[i], FABATTN_FORWARD), "no kernel named \"sm90...\"");
    }
}
END_TEST

START_TEST(of_rival_tiles_the_one_that_wastes_least_is_taken)
{
    use(&h100);
    fabattn_params p = training();
    p.seqlen_q = p.seqlen_k = 16384;
    p.causal = 1;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_long_d128");
    p.batch = 64;
    p.seqlen_q = p.seqlen_k = 256;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d128");
    p = training();
    p.head_dim = 64;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d64");
    p.batch = 256;
    p.seqlen_q = p.seqlen_k = 220;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_short_d64");
    p.seqlen_q = p.seqlen_k = 280;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_narrow_d64");
}
END_TEST

START_TEST(only_long_tiles_repay_a_cluster)
{
    use(&h100);
    fabattn_params p = training();
    p.head_dim = 256;
    p.batch = 1;
    p.seqlen_q = p.seqlen_k = 16384;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_cluster_d256");
    ck_assert_int_eq(plan.blocks, h100.multiprocessors);
    p.causal = 1;
    p.window_left = 1023;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d256");
    p = training();
    p.head_dim = 256;
    p.seqlen_q = p.seqlen_k = 1024;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_plain_d256");
}
END_TEST

START_TEST(a_grid_is_whole_clusters_that_run_at_once)
{
    use(&h100);
    gpu.multiprocessors = 15;
    fabattn_params p = training();
    p.head_dim = 256;
    p.kernel = "sm90_forward_cluster_d256";
    p.batch = 1;
    p.seqlen_q = 256;
    for (p.heads = p.kv_heads = 1; p.heads < 10; p.kv_heads = ++p.heads) {
        ck_assert_str_eq(choice(&p, FABATTN_FORWARD), p.kernel);
        ck_assert_int_eq(plan.blocks, p.heads < 7 ? 2 * p.heads : 14);
        ck_assert_int_eq(plan.region_bytes[FAB_REGION_TILE_COUNTER] > 0, p.heads > 7);
    }
}
END_TEST

START_TEST(persistent_blocks_draw_even_equal_tiles_from_a_counter)
{
    use(&h100);
    const fabattn_params p = training();
    choice(&p, FABATTN_BACKWARD);
    ck_assert_uint_gt(plan.region_bytes[FAB_REGION_TILE_COUNTER], 0);
    choice(&p, FABATTN_FORWARD);
    ck_assert_uint_gt(plan.region_bytes[FAB_REGION_TILE_COUNTER], 0);
}
END_TEST

START_TEST(a_forward_pass_can_do_without_a_workspace)
{
    use(&h100);
    budget = FAB_LEAST_WORKSPACE;
    fabattn_params calls[] = {training(), training(), decoding(1, 131072), training()};
    calls[3].dtype = FABATTN_FP8;
    calls[1].cu_seqlens_q = calls[1].cu_seqlens_k = on_device;
    calls[1].total_q = calls[1].total_k = 9000;
    for (size_t i = 0; i < FAB_COUNT(calls); i++) {
        assert_has(choice(&calls[i], FABATTN_FORWARD), "_forward_");
        ck_assert_uint_eq(plan.workspace_bytes, 0);
    }
}
END_TEST

START_TEST(a_kernel_too_big_for_the_gpu_is_passed_over)
{
    const fabattn_params p = training();
    use(&a100);
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm80_backward_plain_d128");
    use(&rtx3090);
    ck_assert_str_eq(choice(&p, FABATTN_BACKWARD), "sm80_backward_general_d128");
}
END_TEST

START_TEST(decoding_packs_a_group_and_splits_only_to_fill_the_gpu)
{
    use(&h100);
    fabattn_params p = decoding(1, 131072);
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm80_forward_decode_d128");
    ck_assert_int_eq(plan.pack, 4);
    ck_assert_int_ge(plan.blocks, h100.multiprocessors);
    ck_assert_int_le(plan.blocks, 2 * h100.multiprocessors);
    p.seqlen_q = 5;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm90_forward_split_d128");
    p.seqlen_k = 300;
    ck_assert_str_eq(choice(&p, FABATTN_FORWARD), "sm80_forward_general_d128");

    p = decoding(32, 1024);
    choice(&p, FABATTN_FORWARD);
    ck_assert(plan.most_parts == 1 && plan.workspace_bytes == 0);
    p.num_splits = 5;
    choice(&p, FABATTN_FORWARD);
    ck_assert_int_eq(plan.most_parts, 5);
    p.num_splits = FABATTN_MAX_SPLITS;
    choice(&p, FABATTN_FORWARD);
    ck_assert_int_eq(plan.most_parts, p.seqlen_k / fab_variants[plan.variant].shape.tile_n);
}
END_TEST

START_TEST(a_step_of_decoding_also_has_tiles_for_lengths_that_are_alike)
{
    const struct fab_gpu *gpus[] = {&a100, &h100};
    for (int i = 0; i < 40; i++) {
        use(gpus[i % 2]);
        fabattn_params p = decoding(2 + i / 2, 131072);
        choice(&p, FABATTN_FORWARD);
        const struct fab_schedule even = plan.even_tiles;
        ck_assert_int_eq(even.lanes, (int64_t)p.batch * p.kv_heads * even.parts);
        ck_assert_int_ge(plan.blocks, even.lanes);
        ck_assert_int_ge(plan.split.room, even.parts > 1 ? p.batch * even.parts : 0);
        p.leftpad_k = on_device;
        choice(&p, FABATTN_FORWARD);
        ck_assert_int_eq(plan.even_tiles.lanes, 0);
    }
    fabattn_params p = decoding(64, 131072);
    p.seqlen_q = 16;
    assert_has(choice(&p, FABATTN_FORWARD), "sm90_");
    ck_assert_int_eq(plan.even_tiles.lanes, 0);
}
END_TEST

START_TEST(decoding_warms_part_of_l2_while_the_scheduler_runs)
{
    use(&h100);
    fabattn_params p = decoding(64, 131072);
    choice(&p, FABATTN_FORWARD);
    const int64_t key_bytes = INT64_C(4) * p.kv_heads * p.head_dim;
    const int64_t bytes = key_bytes * plan.warming.blocks * plan.warming.keys;
    ck_assert(bytes > h100.l2_bytes / 8 && bytes < h100.l2_bytes / 2);
    ck_assert_int_le(plan.warming.blocks, plan.blocks);
    p.seqlen_q = 2048;
    choice(&p, FABATTN_FORWARD);
    ck_assert_int_eq(plan.warming.blocks, 0);
    p = decoding(1, 131072); /* with no scheduler, the lengths may not be final yet */
    choice(&p, FABATTN_FORWARD);
    ck_assert_int_eq(plan.warming.blocks, 0);
}
END_TEST

START_TEST(long_keys_of_unknown_lengths_are_cut_on_the_device)
{
    const struct fab_gpu *gpus[] = {&a100, &h100};
    for (size_t i = 0; i < FAB_COUNT(gpus); i++) {
        use(gpus[i]);
        fabattn_params p = decoding(64, 131072);
        choice(&p, FABATTN_FORWARD);
        ck_assert(plan.region_bytes[FAB_REGION_MERGE_LIST] > 0 && plan.split.most_parts > 1);
        p.seqused_k = NULL;
        choice(&p, FABATTN_FORWARD);
        ck_assert_uint_eq(plan.region_bytes[FAB_REGION_QUERY_LIST], 0);
    }
}
END_TEST

START_TEST(what_was_left_out_names_the_manifest_key)
{
    build(80, false, 1, 64);
    ck_assert_int_eq(open_gpu(&a100), FABATTN_OK);
    fabattn_params p = training();
    assert_has(choice(&p, FABATTN_FORWARD), "add 128 to \"kernels.head_dims\"");
    p.dtype = FABATTN_BF16;
    assert_has(choice(&p, FABATTN_FORWARD), "add \"bf16\" to \"kernels.dtypes\"");
    use(&t4);
    assert_has(choice(&p, FABATTN_FORWARD), "bf16 needs SM 8.0 or newer");
    p.dtype = FABATTN_FP16;
    p.head_dim = 512;
    assert_has(choice(&p, FABATTN_FORWARD), "head dim 512 needs SM 8.0 or newer");
}
END_TEST

START_TEST(fp8_and_latent_attention_run_forward_on_hopper_alone)
{
    fabattn_params calls[] = {training(), decoding(8, 4096), decoding(8, 4096)};
    const char *const kernels[] = {"sm90_forward_long_fp8_d128", "sm90_forward_fp8_d128",
                                   "sm90_forward_latent"};
    calls[0].dtype = calls[1].dtype = FABATTN_FP8;
    calls[2].qv.data = on_device;
    calls[2].head_dim = 64;
    calls[2].head_dim_v = 512;
    for (size_t i = 0; i < FAB_COUNT(calls); i++) {
        use(&h100);
        ck_assert_str_eq(choice(&calls[i], FABATTN_FORWARD), kernels[i]);
        assert_has(choice(&calls[i], FABATTN_BACKWARD), "has no backward pass");
        use(&a100);
        assert_has(choice(&calls[i], FABATTN_FORWARD), "needs SM 9.0, and this GPU is SM 8.0");
    }
    ck_assert_int_eq(open_gpu(&h100), FABATTN_ERROR_WRONG_ARCH);
    build(90, false, FABATTN_FP8, 256);
    ck_assert_int_eq(open_gpu(&h100), FABATTN_OK);
    assert_has(choice(&calls[0], FABATTN_FORWARD), "add \"fp8\" to \"kernels.dtypes\"");
    assert_has(choice(&calls[2], FABATTN_FORWARD), "the kernel for qv was left out");
}
END_TEST

START_TEST(a_batch_of_too_many_tiles_is_refused)
{
    use(&h100);
    fabattn_params p = training();
    p.batch = 1 << 26;
    assert_has(choice(&p, FABATTN_FORWARD), "split the batch");
}
END_TEST

static int up_to(int most)
{
    return 1 + (int)(unit_random() % (uint32_t)most);
}

static fabattn_params random_problem(fabattn_pass pass)
{
    fabattn_params p = training();
    p.batch = up_to(9);
    p.kv_heads = up_to(8);
    p.heads = p.kv_heads * up_to(8);
    p.head_dim = 8 * up_to((gpu.sm < 80 ? 256 : FABATTN_MAX_HEAD_DIM) / 8);
    p.seqlen_q = up_to(1 << up_to(16));
    p.seqlen_k = up_to(1 << up_to(16));
    p.causal = up_to(2) == 1;
    p.deterministic = up_to(2) == 1;
    p.softcap = up_to(4) == 1 ? 30 : 0;
    p.dropout_p = up_to(4) == 1 ? 0.5F : 0;
    p.num_splits = pass == FABATTN_FORWARD && up_to(4) == 1 ? up_to(8) : 0;
    if (up_to(4) == 1)
        p.mask = (fabattn_tensor){on_device, up_to(2) - 1, up_to(2) - 1, up_to(2) - 1};
    return p;
}

static void check_schedule(const struct fab_schedule *s, int batch, int rows)
{
    ck_assert_int_eq(s->lanes,
                     s->uncut_lanes + ((int64_t)batch * s->heads - s->uncut_lanes) * s->parts);
    ck_assert_int_eq(s->slots, fab_ceil_div(rows, s->tile_rows));
    ck_assert(1 <= s->section && s->section <= s->last_section && s->last_section <= s->lanes);
}

static void check_regions(void)
{
    char *const workspace = (char *)on_device;
    uint64_t end = 0;
    for (enum fab_region region = 0; region < FAB_REGION_COUNT; region++) {
        const char *start = fab_plan_region(&plan, workspace, region);
        if (!start)
            continue;
        const uint64_t offset = (uintptr_t)start - (uintptr_t)workspace;
        ck_assert(offset >= end && offset % 16 == 0);
        end = offset + plan.region_bytes[region];
    }
    ck_assert_uint_le(end, plan.workspace_bytes);
}

START_TEST(every_problem_has_a_plan_that_fits_every_gpu)
{
    const struct fab_gpu *gpus[] = {&t4, &a100, &rtx3090, &h100};
    for (size_t i = 0; i < FAB_COUNT(gpus); i++) {
        use(gpus[i]);
        for (int round = 0; round < 500; round++) {
            const fabattn_pass pass = round % 2;
            const fabattn_params p = random_problem(pass);
            assert_has(choice(&p, pass), pass == FABATTN_FORWARD ? "_forward_" : "_backward_");
            const struct fab_shape *shape = &fab_variants[plan.variant].shape;
            ck_assert_int_ge(shape->head_dim, p.head_dim);
            ck_assert_int_le(fab_shared_bytes(*shape), gpu.shared_per_block);
            check_schedule(&plan.query_tiles, p.batch, p.seqlen_q);
            ck_assert_int_ge((int64_t)plan.query_tiles.heads * plan.pack, p.heads);
            if (pass == FABATTN_FORWARD)
                ck_assert_int_le((int64_t)plan.query_tiles.tile_rows * plan.pack, shape->tile_m);
            else
                check_schedule(&plan.key_tiles, p.batch, p.seqlen_k);
            check_regions();
        }
    }
}
END_TEST

START_TEST(the_workspace_is_linear_in_the_length)
{
    use(&h100);
    fabattn_params p = training();
    p.deterministic = 1;
    choice(&p, FABATTN_BACKWARD);
    const uint64_t once = plan.workspace_bytes;
    p.seqlen_q = p.seqlen_k = 16 * p.seqlen_q;
    choice(&p, FABATTN_BACKWARD);
    ck_assert(once > 0 && plan.workspace_bytes <= 16 * once);
}
END_TEST

UNIT_TESTS(a_cubin_serves_its_major_sm_upwards, ptx_is_the_last_resort_and_the_newest_is_taken,
           an_h100_trains_on_its_own_kernels_unless_told_not_to,
           a_narrow_v_dropout_and_a_cache_have_hopper_kernels,
           a_mask_takes_room_only_along_the_dimensions_that_it_has,
           a_bias_and_its_gradient_have_a_hopper_kernel,
           only_the_last_heads_are_cut_to_end_a_backward_pass_evenly,
           other_options_fall_to_the_general_kernels,
           of_rival_tiles_the_one_that_wastes_least_is_taken, only_long_tiles_repay_a_cluster,
           a_grid_is_whole_clusters_that_run_at_once,
           persistent_blocks_draw_even_equal_tiles_from_a_counter,
           a_forward_pass_can_do_without_a_workspace, a_kernel_too_big_for_the_gpu_is_passed_over,
           decoding_packs_a_group_and_splits_only_to_fill_the_gpu,
           a_step_of_decoding_also_has_tiles_for_lengths_that_are_alike,
           decoding_warms_part_of_l2_while_the_scheduler_runs,
           long_keys_of_unknown_lengths_are_cut_on_the_device,
           what_was_left_out_names_the_manifest_key,
           fp8_and_latent_attention_run_forward_on_hopper_alone,
           a_batch_of_too_many_tiles_is_refused, every_problem_has_a_plan_that_fits_every_gpu,
           the_workspace_is_linear_in_the_length)
