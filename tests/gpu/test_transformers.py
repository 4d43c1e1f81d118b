"""Unmodified transformers models agree with their eager attention.

The yardstick is the eager model in fp32: ours in bf16 may be twice as far from it as eager bf16 is.
"""

import pytest
import torch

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
}


@pytest.fixture(params=MODELS)
def models(request, device):
    """Ours, eager in bf16 and eager in fp32, with the same weights."""
    built = []
    for implementation, dtype in (
        ("flash_attention_2", torch.bfloat16),
        ("eager", torch.bfloat16),
        ("eager", torch.float32),
    ):
        config = transformers.AutoConfig.for_model(request.param, **SMALL, **MODELS[request.param])
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation=implementation, dtype=dtype
        )
        model.load_state_dict((built[0] if built else model).state_dict())
        built.append(model.to(device).eval())
    with fabattn.record_plans() as plans:
        yield built
    assert plans, "transformers never called flash_attn"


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
