"""A random-weight Llama of 1.2B parameters in transformers, on flash_attn and on SDPA."""

import contextlib
import functools
import itertools
import statistics
import time

import torch

import timing
from flash_attn import fabattn

CONFIG = {
    "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
    "num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": True,
    "max_position_embeddings": 131072,
    "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
IMPLEMENTATIONS = {"default": "flash_attention_2", "sdpa": "sdpa"}
PROMPT, NEW_TOKENS, TRAINING_BATCH, ROUNDS = 128, 32, (4, 4096), 3
BATCHERS = ("flash_attention_2", "flash_attention_3")
REQUESTS, REQUEST_TOKENS = [64 + 15 * n for n in range(64)], 64  # prompts' lengths; new tokens


@functools.cache
def _model(implementation):
    import transformers

    torch.manual_seed(0)
    with torch.device(timing.DEVICE):
        return transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model("llama", **CONFIG),
            attn_implementation=implementation,
            dtype=torch.bfloat16,
        )


def _tokens(*shape):
    return torch.randint(1, CONFIG["vocab_size"], shape, device=timing.DEVICE)


def _generate(model, turn):
    """Each turn goes through lengths that no earlier one had, as a server's calls do."""
    prompt = _tokens(1, PROMPT + turn * NEW_TOKENS)
    model.eval().generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=NEW_TOKENS, do_sample=False
    )
    return NEW_TOKENS


def _train(model, _turn):
    tokens = _tokens(*TRAINING_BATCH)
    model.train()(tokens, labels=tokens, use_cache=False).loss.backward()
    torch.optim.SGD(model.parameters(), lr=1e-4).step()
    model.zero_grad()
    return 1


TASKS = {"generate a token": _generate, "train a step": _train}


def measure(task):
    """Wall-clock time, since the host's share is the point. The first turn is a warm-up."""
    times = {name: [] for name in IMPLEMENTATIONS}
    for turn, name in itertools.product(range(1 + ROUNDS), times):
        model = _model(IMPLEMENTATIONS[name])
        torch.cuda.synchronize()
        start = time.perf_counter()
        with fabattn.record_plans() if turn == 0 else contextlib.nullcontext() as plans:
            count = TASKS[task](model, turn)
        torch.cuda.synchronize()
        times[name].append((time.perf_counter() - start) / count * 1e3)
        if turn == 0 and bool(plans) != (name == "default"):
            raise RuntimeError(f"{IMPLEMENTATIONS[name]} made {len(plans)} calls of flash_attn")
    return {"call": task, "milliseconds": {n: statistics.median(t[1:]) for n, t in times.items()}}


@functools.cache
def _tokens_a_second(implementation):
    """Prefill included. The first turn captures the CUDA graphs that the second replays."""
    import transformers

    model = _model(implementation).eval()
    generation = transformers.GenerationConfig(
        max_new_tokens=REQUEST_TOKENS, do_sample=False, eos_token_id=-1, pad_token_id=0
    )
    batching = transformers.ContinuousBatchingConfig(num_blocks=512, max_batch_tokens=2048)
    batching.auto_switch_to_flash = False
    with fabattn.record_plans() as plans:
        for _ in range(2):
            prompts = [_tokens(length).tolist() for length in REQUESTS]
            start = time.perf_counter()
            outputs = model.generate_batch(
                prompts, generation, batching, persistent_manager=True, warmup=False
            )
            seconds = time.perf_counter() - start
    model.destroy_cached_continuous_batching_manager()
    count = sum(len(output.generated_tokens) for output in outputs.values())
    if count != len(REQUESTS) * REQUEST_TOKENS or bool(plans) != (implementation in BATCHERS):
        raise RuntimeError(f"{implementation}: {count} tokens, {len(plans)} calls of flash_attn")
    return count / seconds


def measure_batching(implementation):
    """Older transformers, which has no auto_switch_to_flash, leaves only "paged|sdpa" alone."""
    rates = {"default": _tokens_a_second(implementation), "sdpa": _tokens_a_second("paged|sdpa")}
    return {"call": implementation, "tokens a second": rates}
