#include "node/scenario.h"

#include "core/version.h"

enum {
    SOFTCAP = FABATTN_FEATURE_SOFTCAP,
    ALIBI = FABATTN_FEATURE_ALIBI,
    DROPOUT = FABATTN_FEATURE_DROPOUT,
    CACHE = FABATTN_FEATURE_CACHE,
    PAGED = FABATTN_FEATURE_PAGED,
    SPLIT = FABATTN_FEATURE_SPLIT,
    CHUNK = FABATTN_FEATURE_CHUNK,
    BIAS = FABATTN_FEATURE_BIAS,
};

/* A block takes up to 192 queries by 176 keys. Lengths are odd and unequal, and the long ones need
 * a third block. "Many" is more than a GPU has multiprocessors, so that a block takes a second tile
 * and a group of heads stays whole. The reference's time goes with the (query, key) pairs left by
 * the masks, about a million in all. */
// clang-format off
const struct scenario scenarios[] = {
    /* name, features, heads, KV heads, batch, queries, keys */
    {"unmasked", 0, 2, 2, 1, {203}, {365}, .gain = 0},
    {"causal", 0, 2, 1, 1, {397}, {541}, .causal = true},
    {"causal, more queries than keys", 0, 2, 2, 2, {233, 233}, {97, 97},
     .causal = true, .narrow = true},
    {"window", 0, 4, 2, 1, {419}, {451}, .window_left = 45, .window_right = 19,
     .deterministic = true},
    {"packed", 0, 4, 2, 5, {197, 0, 1, 70, 5}, {215, 9, 130, 70, 0},
     .packed = true, .causal = true},
    {"sharp softmax", 0, 3, 1, 1, {13}, {419}, .gain = 6},
    {"many tiles", 0, 32, 32, 5, {2, 2, 2, 2, 2}, {3, 3, 3, 3, 3}, .gain = 0},
    {"many causal tiles", 0, 112, 56, 5, {2, 2, 2, 2, 2}, {3, 3, 3, 3, 3}, .causal = true},
    {"softcap", SOFTCAP, 2, 1, 1, {199}, {227}, .causal = true, .gain = 1.5F},
    {"ALiBi", ALIBI, 2, 1, 2, {67, 67}, {211, 211}, .gain = -1},
    {"dropout", DROPOUT, 2, 1, 2, {141, 141}, {181, 181}, .causal = true},
    {"softcap, ALiBi and dropout", SOFTCAP | ALIBI | DROPOUT, 2, 2, 2, {33, 131}, {75, 140},
     .packed = true, .causal = true, .window_left = 60, .narrow = true},
    {"split keys", SPLIT, 4, 2, 2, {3, 3}, {731, 731}, .causal = true},
    {"cache", CACHE, 4, 1, 3, {2, 2, 2}, {389, 2, 70}, .appended = 2,
     .rotary = ROTARY_INTERLEAVED},
    {"paged, packed", PAGED, 2, 1, 2, {37, 3}, {201, 18}, .packed = true, .causal = true,
     .page_size = 48},
    {"paged cache, split keys", CACHE | PAGED | SPLIT, 8, 2, 2, {3, 3}, {562, 33}, .appended = 3,
     .rotary = ROTARY_HALVES, .causal = true, .page_size = 16, .narrow = true},
    {"decoding", CACHE | SPLIT, 8, 2, 3, {1, 1, 1}, {601, 0, 129}, .causal = true,
     .window_left = 400},

    {"attention sink", 0, 2, 1, 1, {5}, {331}, .inputs = INPUTS_SINK, .since = "0.2"},
    {"outlier channels", 0, 2, 1, 1, {37}, {141}, .inputs = INPUTS_OUTLIERS, .since = "0.2"},
    {"tiny scores", 0, 2, 1, 1, {19}, {141}, .inputs = INPUTS_TINY, .since = "0.2"},
    {"huge scores", 0, 2, 1, 1, {37}, {301}, .inputs = INPUTS_HUGE, .gain = 1, .causal = true,
     .since = "0.2"},
    {"huge scores, split keys", SPLIT, 4, 2, 1, {4}, {731}, .inputs = INPUTS_HUGE, .gain = 1,
     .since = "0.2"},
    {"NaN in unused rows", 0, 2, 1, 3, {35, 211, 0}, {333, 20, 9}, .inputs = INPUTS_UNUSED_NAN,
     .packed = true, .causal = true, .window_left = 70, .since = "0.2"},
    {"evicted pages", CACHE | PAGED, 4, 1, 2, {3, 3}, {500, 190}, .inputs = INPUTS_UNUSED_NAN,
     .causal = true, .window_left = 100, .page_size = 16, .since = "0.2"},
    {"no key, beside infinities", 0, 1, 1, 1, {233}, {21}, .inputs = INPUTS_INFINITE,
     .causal = true, .since = "0.2"},
    {"padded cu_seqlens", 0, 2, 1, 3, {131, 7, 30}, {40, 135, 30}, .packed = true, .padding = 5,
     .since = "0.2"},
    {"spare rows, left alone", 0, 2, 1, 2, {67, 5}, {30, 71}, .packed = true, .spare = 3,
     .since = "0.2"},
    {"spare rows, zeroed", 0, 2, 1, 2, {67, 5}, {30, 71}, .packed = true, .spare = 133,
     .padding = 2, .zero_spare_rows = true, .since = "0.2"},
    {"spare rows, split keys", SPLIT, 2, 1, 2, {2, 1}, {401, 30}, .packed = true, .spare = 3,
     .padding = 2, .zero_spare_rows = true, .since = "0.2"},
    {"narrower v", 0, 2, 1, 1, {139}, {197}, .causal = true, .narrow_v = true, .since = "0.2"},
    {"narrower v, cache", CACHE | SPLIT, 4, 2, 2, {2, 2}, {389, 70}, .appended = 2,
     .narrow_v = true, .since = "0.2"},
    {"ragged decoding", SPLIT, 4, 1, 4, {1, 1, 1, 2}, {30, 3001, 0, 129}, .gain = 2,
     .packed = true, .library_splits = true, .since = "0.2"},

    {"sinks", 0, 4, 2, 2, {23, 23}, {19, 19}, .causal = true, .sinks = true, .since = "0.3"},
    {"sinks and dlse, packed", 0, 4, 1, 3, {139, 3, 9}, {171, 0, 40}, .packed = true, .spare = 3,
     .zero_spare_rows = true, .window_left = 90, .sinks = true, .dlse = true, .since = "0.3"},
    {"sinks, softcap, ALiBi and dropout", SOFTCAP | ALIBI | DROPOUT, 2, 1, 1, {21}, {70},
     .sinks = true, .dlse = true, .deterministic = true, .since = "0.3"},
    {"sinks, split keys", CACHE | SPLIT, 4, 2, 3, {2, 2, 2}, {531, 0, 9}, .sinks = true,
     .since = "0.3"},
    {"sinks, huge scores", 0, 2, 1, 1, {9}, {150}, .inputs = INPUTS_HUGE, .gain = 1, .sinks = true,
     .since = "0.3"},
    {"dlse", 0, 2, 1, 1, {71}, {75}, .causal = true, .dlse = true, .since = "0.3"},
    {"seqused, left alone", 0, 2, 1, 3, {133, 0, 20}, {47, 9, 150}, .seqused = true, .causal = true,
     .empty_lse_negative = true, .since = "0.3"},
    {"seqused, packed and zeroed", 0, 2, 1, 3, {67, 5, 2}, {30, 131, 0}, .seqused = true,
     .packed = true, .zero_spare_rows = true, .empty_lse_negative = true, .since = "0.3"},
    {"chunks", CHUNK, 2, 1, 2, {301, 70}, {331, 40}, .packed = true, .chunk = 75, .since = "0.3"},
    {"chunks, paged", CHUNK | CACHE | PAGED | SPLIT, 4, 1, 2, {5, 5}, {603, 290}, .chunk = 300,
     .causal = true, .page_size = 32, .empty_lse_negative = true, .since = "0.3"},
    {"pages of one key", CACHE | PAGED, 2, 1, 2, {3, 3}, {150, 5}, .appended = 3, .causal = true,
     .page_size = 1, .since = "0.3"},
    {"pages of 7, packed queries", CACHE | PAGED, 4, 2, 3, {67, 0, 1}, {190, 4, 260},
     .packed = true, .appended = AS_MANY_AS_QUERIES, .causal = true, .page_size = 7,
     .since = "0.3"},
    {"packed queries, rotary_start", CACHE, 2, 1, 2, {9, 2}, {140, 33}, .packed = true,
     .appended = AS_MANY_AS_QUERIES, .rotary = ROTARY_HALVES, .rotary_shift = 5, .causal = true,
     .since = "0.3"},
    {"16 heads to one, large pages", CACHE | PAGED | SPLIT, 16, 1, 2, {2, 2}, {555, 70},
     .causal = true, .page_size = 256, .library_splits = true, .since = "0.3"},
    {"128 heads to one", CACHE | PAGED | SPLIT, 128, 1, 2, {1, 1}, {139, 3}, .page_size = 64,
     .library_splits = true, .since = "0.3"},

    {"bias", BIAS, 2, 1, 2, {133, 133}, {141, 141}, .bias = PER_HEAD | PER_PAIR, .dbias = true,
     .causal = true},
    {"bias for each key", BIAS, 2, 2, 2, {19, 19}, {150, 150}, .bias = PER_SEQUENCE | PER_KEY,
     .dbias = true, .narrow = true, .gain = 2},
    {"bias that hides keys", BIAS, 2, 1, 2, {37, 37}, {70, 70}, .bias = PER_SEQUENCE | PER_PAIR,
     .hiding_bias = true, .dbias = true, .empty_lse_negative = true},
    {"mask", BIAS, 4, 2, 1, {171}, {139}, .mask = PER_HEAD | PER_PAIR, .window_left = 45,
     .window_right = 19},
    {"mask in blocks", BIAS, 2, 1, 1, {269}, {263}, .mask = PER_HEAD | PER_PAIR, .mask_block = 128,
     .causal = true},
    {"mask for each key", BIAS, 2, 2, 3, {9, 9, 9}, {397, 397, 397}, .mask = PER_SEQUENCE | PER_KEY,
     .mask_block = 130},
    {"bias and mask, deterministic", BIAS, 2, 1, 2, {70, 70}, {135, 135}, .bias = PER_PAIR,
     .dbias = true, .mask = PER_SEQUENCE | PER_PAIR, .mask_block = 64, .deterministic = true,
     .narrow_v = true},
    {"bias and mask, many tiles", BIAS, 32, 32, 5, {2, 2, 2, 2, 2}, {3, 3, 3, 3, 3},
     .bias = PER_SEQUENCE | PER_HEAD | PER_PAIR, .dbias = true,
     .mask = PER_SEQUENCE | PER_HEAD | PER_PAIR, .mask_block = 2},
    {"bias and mask, split keys", BIAS | SPLIT, 4, 2, 2, {1, 1}, {731, 731},
     .bias = PER_HEAD | PER_KEY, .mask = PER_SEQUENCE | PER_KEY, .mask_block = 256},
    {"bias and softcap", BIAS | SOFTCAP, 2, 1, 1, {21}, {70}, .bias = PER_PAIR},
    {"bias, mask, sinks, ALiBi and dropout", BIAS | ALIBI | DROPOUT, 2, 1, 1, {21}, {70},
     .bias = PER_HEAD | PER_PAIR, .dbias = true, .mask = PER_PAIR, .sinks = true, .dlse = true,
     .since = "0.3"},
};
// clang-format on
const size_t scenario_count = ARRAY_LEN(scenarios);

/* FP8 has no rotary embedding, and cannot hold the other kinds of input. */
static bool suits_fp8(const struct scenario *scenario)
{
    return !scenario->rotary && scenario->inputs != INPUTS_SINK &&
           scenario->inputs != INPUTS_OUTLIERS && scenario->inputs != INPUTS_TINY;
}

struct form scenario_form(const struct scenario *scenario, const fabattn_kernel_info *kernel,
                          const char *version)
{
    uint32_t usable = kernel->features & ~(kernel->pass == FABATTN_BACKWARD ? FORWARD_ONLY : 0U);
    struct form form = {.qk = kernel->max_head_dim,
                        .latent = kernel->features & FABATTN_FEATURE_LATENT,
                        .fp8 = kernel->dtype == FABATTN_FP8};
    int step = form.fp8 ? 16 : 8;
    int widest_v = kernel->max_head_dim_v; /* a library older than 0.2.0 leaves it 0 */

    if (scenario->features & ~usable || (form.fp8 && !suits_fp8(scenario)) ||
        (scenario->since && version_compare(version, scenario->since) < 0))
        return (struct form){0};
    if (scenario->narrow && form.qk - step >= kernel->min_head_dim)
        form.qk -= step;
    form.v = widest_v && (widest_v < form.qk || form.latent) ? widest_v : form.qk;
    if (scenario->narrow_v)
        form.v = form.v / (2 * step) * step + step;
    return form;
}
