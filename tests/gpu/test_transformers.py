"""Unmodified transformers models agree with their eager attention.

The yardstick is the eager model in fp32: ours in bf16 may be twice as far from it as eager bf16 is.
"""

import pytest
import torch
from packaging.version import Version

import interfaces  # noqa: F401
from flash_attn import fabattn

transformers = pytest.importorskip("transformers")

# Weights this large make attention sharp enough for a wrong mask or a missing softcap to show.
SMALL = {
    "vocab_size": 256, "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "initializer_range": 0.08,
    "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
MODELS = {
    "llama": {},
    "mistral": {"sliding_window": 24},
    "gemma2": {"sliding_window": 24, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 64},
    # Every expert takes every token, so that no rounding can change the routing.
    "gpt_oss": {
        "sliding_window": 24, "num_local_experts": 2, "num_experts_per_tok": 2,
        "num_attention_heads": 32, "num_key_value_heads": 4, "initializer_range": 0.05,
    },
    # Its last layer has head dim 512. It does not scale its scores.
    "gemma4_text": {
        "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"],
        "hidden_size_per_layer_input": 0, "global_head_dim": 512,
    },
    "deepseek_v3": {
        "num_key_value_heads": 4, "first_k_dense_replace": 2, "q_lora_rank": 64, "kv_lora_rank": 64,
        "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    },
}  # fmt: skip
# transformers lets gpt-oss have only the interface with sinks.
PAIRS = [
    *(("llama", 2), ("mistral", 2), ("gemma2", 2), ("llama", 3), ("llama", 4), ("gpt_oss", 4)),
    *((name, interface) for name in ("gemma4_text", "deepseek_v3") for interface in (2, 3, 4)),
]


def build(name, interface, device):
    """Ours, eager in bf16 and eager in fp32, with the same weights."""
    built = []
    for implementation, dtype in (
        (f"flash_attention_{interface}", torch.bfloat16),
        ("eager", torch.bfloat16),
        ("eager", torch.float32),
    ):
        config = transformers.AutoConfig.for_model(name, **{**SMALL, **MODELS[name]})
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation=implementation, dtype=dtype
        )
        assert model.config._attn_implementation == implementation
        for label, weight in model.named_parameters():
            if label.endswith("sinks"):  # so that they take a good share of the attention
                torch.nn.init.normal_(weight, 4.0, 2.0)
            elif label.endswith(("q_norm.weight", "k_norm.weight")):  # in place of a scale
                torch.nn.init.constant_(weight, 1.2 * len(weight) ** -0.25)
        model.load_state_dict((built[0] if built else model).state_dict())
        built.append(model.to(device).eval())
    return built


@pytest.fixture(params=PAIRS, ids=[f"{name}-fa{interface}" for name, interface in PAIRS])
def models(request, device):
    built = build(*request.param, device)
    with fabattn.record_plans() as plans:
        yield built
    assert plans, "transformers never called flash_attn"


def test_gemma4_has_a_head_dim_of_512(device):
    """A config takes any key, so transformers could drop this one unnoticed."""
    ours, *_ = build("gemma4_text", 2, device)
    assert ours.model.layers[-1].self_attn.head_dim == 512


@pytest.fixture
def tokens(device):
    return torch.randint(1, 256, (3, 150), generator=torch.Generator().manual_seed(0)).to(device)


@pytest.fixture
def left_padding(device):
    return (torch.arange(150) >= torch.tensor([[0], [37], [149]])).long().to(device)


def assert_agree(ours, eager, exact):
    error, yardstick = ((result.float() - exact).norm() / exact.norm() for result in (ours, eager))
    assert yardstick < 0.1, "the model is too noisy to judge by"
    assert error <= 2 * yardstick


@torch.no_grad()
def test_a_full_batch(models, tokens):
    assert_agree(*(model(tokens).logits for model in models))


@pytest.mark.parametrize("side", ["left", "right"])
@torch.no_grad()
def test_a_padded_batch(side, models, tokens, left_padding):
    mask = left_padding if side == "left" else left_padding.flip(1)
    assert_agree(*(model(tokens, attention_mask=mask).logits[mask == 1] for model in models))


@torch.no_grad()
def test_a_packed_batch(models, tokens):
    parts = tokens[:1].split([70, 1, 79], dim=1)
    positions = torch.cat([torch.arange(part.shape[1]) for part in parts])[None].to(tokens.device)
    apart = [torch.cat([model(part).logits for part in parts], dim=1) for model in models[1:]]
    assert_agree(models[0](tokens[:1], position_ids=positions).logits, *apart)


@pytest.mark.parametrize("padded", [False, True])
def test_a_training_step(padded, models, tokens, left_padding):
    mask = left_padding.flip(1) if padded else torch.ones_like(tokens)
    batch = {"attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}
    losses = [model.train()(tokens, **batch).loss for model in models]
    for loss in losses:
        loss.backward()
    for weights in zip(*(model.parameters() for model in models)):
        if weights[0].numel() > 2:  # a router's bias has too few entries to judge by
            assert_agree(*(weight.grad for weight in weights))
    torch.optim.SGD(models[0].parameters(), lr=0.1).step()
    assert models[0](tokens, **batch).loss < losses[0]


@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_generate(padded, models, tokens, left_padding):
    """Near ties can send two models down different paths, so eager scores the path ours took."""
    mask, steps = left_padding if padded else torch.ones_like(tokens), 12
    generated = models[0].generate(
        tokens, attention_mask=mask, max_new_tokens=steps, do_sample=False, output_logits=True,
        return_dict_in_generate=True,
    )  # fmt: skip
    mask = torch.nn.functional.pad(mask, (0, steps - 1), value=1)
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    eager = [
        model(generated.sequences[:, :-1], **inputs).logits[:, -steps:] for model in models[1:]
    ]
    assert_agree(torch.stack(generated.logits, dim=1), *eager)


@pytest.fixture
def _ordered_streams(monkeypatch):
    """transformers fills its inputs on the default stream, and its own streams do not wait for it.

    That shows on a GPU that parallel tests share, as token ids out of range.
    """
    context = torch.cuda.stream

    def after_default(stream):
        if stream is not None and not torch.cuda.is_current_stream_capturing():
            stream.wait_stream(torch.cuda.default_stream())
        return context(stream)

    monkeypatch.setattr(torch.cuda, "stream", after_default)


@pytest.mark.usefixtures("_ordered_streams")
@pytest.mark.parametrize("graphs", [False, True], ids=["eager", "graphs"])
@pytest.mark.parametrize(
    ("name", "interface"),
    [("llama", 2), ("llama", 3), ("llama", 4), ("mistral", 3), ("gpt_oss", 4)],
)
@torch.no_grad()
def test_continuous_batching(name, interface, graphs, tokens, device, record_property):
    """Each token is the exact model's choice, or as near a tie with it as bf16 cannot resolve."""
    uses_pages = name == "llama" and interface < 4  # for the rest, transformers gathers the keys
    if not uses_pages and Version(transformers.__version__) < Version("5.27"):
        pytest.skip("5.17's batching drops Mistral's window, and calls FA4 in FA2's order")
    ours, eager, exact = build(name, interface, device)
    prompts, steps = [tokens[b % 3, : 1 + 21 * b].tolist() for b in range(8)], 12
    batching = transformers.ContinuousBatchingConfig(
        block_size=32, num_blocks=128, max_batch_tokens=128, max_blocks_per_request=8,
        use_cuda_graph=graphs,
    )  # fmt: skip
    generation = transformers.GenerationConfig(
        max_new_tokens=steps, do_sample=False, eos_token_id=-1, pad_token_id=0
    )
    with fabattn.record_plans() as plans:
        outputs = ours.generate_batch(prompts, generation, batching, warmup=False)
    assert plans, "transformers never called flash_attn"
    if uses_pages:
        paged = {kernel.name for kernel in fabattn.kernels() if "paged" in kernel.features}
        assert paged & {plan.kernel for plan in plans}
    record_property("kernels", " ".join(sorted({plan.kernel for plan in plans})))
    assert sorted(output.prompt_ids for output in outputs.values()) == sorted(prompts)
    same = 0
    for output in outputs.values():
        assert len(output.generated_tokens) == steps, output.error
        path = torch.tensor([output.prompt_ids + output.generated_tokens], device=device)
        rough, logits = (model(path[:, :-1]).logits[0, -steps:] for model in (eager, exact))
        behind = logits.amax(-1) - logits.gather(-1, path[0, -steps:, None])[:, 0]
        assert (behind <= 2 * (rough - logits).abs().amax(-1)).all()
        same += int((rough.argmax(-1) == path[0, -steps:]).sum())
    record_property("tokens that are eager's", f"{same} of {steps * len(prompts)}")
