/* The call of the attention library that its unit tests start from. */
#ifndef SUPPORT_ATTENTION_H
#define SUPPORT_ATTENTION_H

#include "fabattn.h"

static int32_t on_device[1]; /* only its address is used */

static inline fabattn_params training(void)
{
    fabattn_params p = FABATTN_PARAMS_INIT;
    p.kernel = "";
    p.batch = 4;
    p.heads = p.kv_heads = 16;
    p.head_dim = 128;
    p.seqlen_q = p.seqlen_k = 4096;
    return p;
}

#endif
