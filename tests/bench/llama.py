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


@functools.cache
def _model(name):
    import transformers

    torch.manual_seed(0)
    with torch.device(timing.DEVICE):
        return transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model("llama", **CONFIG),
            attn_implementation=IMPLEMENTATIONS[name],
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
        model = _model(name)
        torch.cuda.synchronize()
        start = time.perf_counter()
        with fabattn.record_plans() if turn == 0 else contextlib.nullcontext() as plans:
            count = TASKS[task](model, turn)
        torch.cuda.synchronize()
        times[name].append((time.perf_counter() - start) / count * 1e3)
        if turn == 0 and bool(plans) != (name == "default"):
            raise RuntimeError(f"{IMPLEMENTATIONS[name]} made {len(plans)} calls of flash_attn")
    return {"call": task, "milliseconds": {n: statistics.median(t[1:]) for n, t in times.items()}}
