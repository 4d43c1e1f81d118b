"""torch.ops.flash_attn: its schemas, and what a dispatch mode or a checkpointing policy sees."""

import functools
import importlib
import inspect
import typing

import pytest
import torch
import torch.utils.checkpoint
from torch.utils._python_dispatch import TorchDispatchMode

import reference
from calls import DIFFERENTIABLE, ENTRIES, OPERANDS, assert_close, effects, needs_operators
from flash_attn import fabattn, flash_attn_func, flash_attn_interface, flash_attn_varlen_func

UPSTREAM = [name for name in ENTRIES if name.startswith("_flash_attn")]
_INDICES = "cu_seqlens_q cu_seqlens_k alibi_slopes rng_state seqused_k leftpad_k cache_batch_idx"
_OPTIONS = (
    "float dropout_p, float? scale, bool causal, int window_left, int window_right, float softcap, "
    "bool deterministic, SymInt max_seqlen_q, SymInt max_seqlen_k, int num_splits, "
    "bool rotary_interleaved"
)


class Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        if operator.namespace == "flash_attn":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@pytest.mark.skipif(torch.__version__ < "2.5", reason="infer_schema needs torch 2.5")
@pytest.mark.parametrize("name", UPSTREAM)
def test_the_schema_is_what_custom_op_infers_from_flash_attns_signature(name):
    def prototype():
        pass

    function = getattr(flash_attn_interface, name)
    # flash-attn annotates these more narrowly than we do.
    types = {"softmax_scale": float, "max_seqlen_q": int, "max_seqlen_k": int}
    types = {**typing.get_type_hints(function), **types}
    parameters = inspect.signature(function).parameters.values()
    prototype.__signature__ = inspect.Signature(
        [p.replace(annotation=types[p.name]) for p in parameters], return_annotation=types["return"]
    )
    mutated = ("dq", "dk", "dv") if name.endswith("backward") else ()
    inferred = torch.library.infer_schema(prototype, mutates_args=mutated)
    wanted = torch._C.parse_schema(f"flash_attn::{name}{inferred}")
    assert str(getattr(torch.ops.flash_attn, name).default._schema) == str(wanted)


@needs_operators
def test_our_operators_keep_their_released_schemas():
    def optional(names):
        return "".join(f"Tensor? {name}, " for name in f"{_INDICES} block_table {names}".split())

    forward = f"{optional('k_new v_new rotary_cos rotary_sin')}{_OPTIONS}, bool want_probabilities"
    three = "Tensor, Tensor, Tensor"
    for name, schema in {
        "forward": f"(Tensor q, Tensor k, Tensor v, {forward}) -> ({three})",
        "append_forward": f"(Tensor q, Tensor(a!) k, Tensor(b!) v, {forward}) -> ({three})",
        "backward": (
            f"(Tensor q, Tensor k, Tensor v, {optional('out lse dout')}{_OPTIONS}) "
            f"-> ({three}, Tensor)"
        ),
    }.items():
        ours = getattr(torch.ops.flash_attn, name).default._schema
        arguments, results = schema.split(") -> ")
        assert str(ours).startswith(f"flash_attn::{name}{arguments}, ")
        assert str(ours).endswith(f") -> {results}")
        assert all(
            later.has_default_value() for later in ours.arguments[arguments.count(",") + 1 :]
        )


@needs_operators
def test_our_forward_operator_has_a_gradient(randn):
    q, k, v, dout = randn(4, 2, 40, 2, 64)
    rest = (*[None] * 12, 0.0, None, True, -1, -1, 0.0, False, 0, 0, 0, False, False)
    operator = torch.ops.flash_attn.forward
    results = reference.differentiate(lambda *qkv: operator(*qkv, *rest)[0], q, k, v, dout)
    reference.assert_accurate(results, q, k, v, dout, causal=True)
    torch.library.opcheck(operator, (q.clone().requires_grad_(), k, v[..., :32], *rest))


@needs_operators
@pytest.mark.parametrize("name", UPSTREAM)
def test_an_operator_does_what_its_function_does(name, randn, monkeypatch):
    function, make = ENTRIES[name]
    arguments = make(randn)
    arguments.update({key: int(value) for key, value in arguments.items() if "max_seqlen" in key})
    wanted = effects(name, arguments)
    operator = getattr(torch.ops.flash_attn, function.__name__)
    monkeypatch.setitem(ENTRIES, name, (operator, make))
    assert_close(effects(name, arguments), wanted)
    torch.library.opcheck(operator, (), arguments)


@needs_operators
@pytest.mark.parametrize("entry", ENTRIES)
def test_a_dispatch_mode_sees_each_pass(entry, randn):
    arguments = ENTRIES[entry][1](randn)
    with Watcher() as watcher:
        got = effects(entry, arguments)
    assert_close(got, effects(entry, arguments))
    prefix = "_flash_attn_varlen" if "varlen" in entry else "_flash_attn"
    if "cache" in entry:
        wanted = ["append_forward"]
        torch.library.opcheck(*watcher.calls[0])
    elif entry in DIFFERENTIABLE:
        wanted = [f"{prefix}_forward", f"{prefix}_backward"]
    else:
        wanted = [f"{prefix}_backward" if "dout" in arguments else f"{prefix}_forward"]
    assert [operator._opname for operator, _ in watcher.calls] == wanted


@needs_operators
@pytest.mark.parametrize("deterministic", [False, True])
def test_an_observed_backward_pass_is_told_of_deterministic(deterministic, randn):
    q = randn(1, 8, 1, 64).requires_grad_()
    with Watcher() as watcher:
        flash_attn_func(q, q, q, deterministic=deterministic).sum().backward()
    operator, arguments = watcher.calls[-1]
    names = [argument.name for argument in operator._schema.arguments]
    assert arguments[names.index("deterministic")] is deterministic


@needs_operators
def test_observed_paged_attention_has_no_backward(randn, device):
    q, pages = randn(3, 1, 64).requires_grad_(), randn(1, 16, 1, 64)
    offsets = torch.tensor([0, 3], dtype=torch.int32, device=device)
    with Watcher():
        out = flash_attn_varlen_func(
            q, pages, pages, offsets, offsets, 3, 3, block_table=offsets[None, :1]
        )
    with pytest.raises(fabattn.ArgumentError, match="block_table has no backward"):
        out.sum().backward()


@needs_operators
@pytest.mark.parametrize(
    ("compiled", "entry"),  # compiling is slow, and the packed forms meet the same operators
    [(False, e) for e in DIFFERENTIABLE] + [(True, e) for e in DIFFERENTIABLE if "packed" not in e],
)
@pytest.mark.parametrize("dropout_p", [0.0, 0.3])
@pytest.mark.parametrize("saved", [False, True])
def test_selective_checkpointing(compiled, saved, dropout_p, entry, randn, request):
    function, make = ENTRIES[entry]
    arguments = {**make(randn), "dropout_p": dropout_p, "deterministic": "kv" in entry}
    names = [name for name in OPERANDS if name in arguments]
    ops, checkpoint = torch.ops.flash_attn, torch.utils.checkpoint
    policy = [ops._flash_attn_forward.default, ops._flash_attn_varlen_forward.default] * saved
    if saved and compiled and dropout_p:
        policy = [ops.forward.default]
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, policy)

    def layer(*operands):
        out = function(**{**arguments, **{name: t.sin() for name, t in zip(names, operands)}})
        # This dropout is recomputed, and must find the generator where it was the first time.
        return torch.nn.functional.dropout(out, dropout_p).sin()

    def checkpointed(*operands):
        return checkpoint.checkpoint(layer, *operands, use_reentrant=False, context_fn=contexts)

    if compiled:
        # On CUDA this would give each random operator its own generator, unlike eager code.
        config = importlib.import_module("torch._functorch.config")
        if hasattr(config, "graphsafe_rng_functionalization"):
            # monkeypatch would undo this by deleting the setting.
            patch = config.patch(graphsafe_rng_functionalization=False)
            patch.__enter__()
            request.addfinalizer(lambda: patch.__exit__(None, None, None))
        torch.compiler.reset()
        checkpointed = torch.compile(checkpointed, fullgraph=True, backend="aot_eager")
    results = []
    for run in (layer, checkpointed):
        torch.manual_seed(1)
        leaves = [arguments[name].clone().requires_grad_() for name in names]
        with fabattn.record_plans() as plans:
            out = run(*leaves)
            results.append((out, *torch.autograd.grad(out, leaves, out.detach())))
    assert_close(*results)
    assert [plan.backward for plan in plans] == [False] * (1 if saved else 2) + [True]


@needs_operators
def test_a_compiled_checkpoint_drops_the_same_entries_again(randn):
    """out is linear in v, so dout . out = dv . v if both passes drop the same entries."""
    q, k, v = randn(3, 2, 128, 2, 64)

    def layer(v):
        return flash_attn_func(q, k, v, 0.5)

    torch.compiler.reset()
    checkpointed = torch.compile(
        lambda v: torch.utils.checkpoint.checkpoint(layer, v, use_reentrant=False),
        fullgraph=True,
        backend="aot_eager",
    )
    first, out = (checkpointed(v.requires_grad_()) for _ in range(2))
    assert not torch.equal(first, out)
    (dv,) = torch.autograd.grad(out, v, out.detach())
    assert float((dv.double() * v).sum() / out.double().square().sum()) == pytest.approx(
        1, abs=0.01
    )
