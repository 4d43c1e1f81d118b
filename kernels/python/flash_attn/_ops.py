"""The passes as torch.library operators, for whatever traces or intercepts a call.

Four have flash-attn's names and schemas, which checkpointing policies and profilers look for. Our
own four take what those cannot: the later interfaces, a bias, a KV cache, or a dropout seed that is
a value in a graph. (Without that value, the compiler would merge two calls on the same tensors,
patterns and all.) They grow only at the end, by arguments that have defaults.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _passes, _storage
from ._library import ArgumentError
from ._passes import Gradients, Results
from ._problem import FORWARD_ONLY, Options, Tensors, check_devices, is_compiling, scale_of

_QKV = "Tensor q, Tensor k, Tensor v"
_EXTRAS = (
    "Tensor? cu_seqlens_q, Tensor? cu_seqlens_k, Tensor? alibi_slopes, Tensor? rng_state, "
    "Tensor? seqused_k, Tensor? leftpad_k, Tensor? cache_batch_idx, Tensor? block_table"
)
_OPTIONS = (
    "float dropout_p, float? scale, bool causal, int window_left, int window_right, float softcap, "
    "bool deterministic, SymInt max_seqlen_q, SymInt max_seqlen_k, int num_splits, "
    "bool rotary_interleaved"
)
_LATER = (
    "int interface=2, int chunk=0, Tensor? sinks=None, Tensor? seqused_q=None, Tensor? qv=None, "
    "Tensor? q_descale=None, Tensor? k_descale=None, Tensor? v_descale=None"
)
_BIAS = "Tensor? bias=None, Tensor? mask=None"
_FORWARD = (
    f"{_EXTRAS}, Tensor? k_new, Tensor? v_new, Tensor? rotary_cos, Tensor? rotary_sin, {_OPTIONS}, "
    f"bool want_probabilities, {_LATER}, Tensor? cu_seqlens_new=None, Tensor? rotary_start=None, "
    f"{_BIAS}) -> (Tensor, Tensor, Tensor)"
)
_OUR_BACKWARD = (
    f"{_QKV}, {_EXTRAS}, Tensor? out, Tensor? lse, Tensor? dout, {_OPTIONS}, {_LATER}, "
    f"Tensor? dlse=None, {_BIAS}"
)
_BACKWARD = (
    f"Tensor dout, {_QKV}, Tensor out, Tensor softmax_lse, "
    "Tensor(a6!)? dq, Tensor(a7!)? dk, Tensor(a8!)? dv"
)
_LENGTHS = "Tensor cu_seqlens_q, Tensor cu_seqlens_k, SymInt max_seqlen_q, SymInt max_seqlen_k"
_CORE = (
    "float dropout_p, float softmax_scale, bool causal, SymInt window_size_left, "
    "SymInt window_size_right, float softcap, Tensor? alibi_slopes"
)
_FOUR = "(Tensor, Tensor, Tensor, Tensor)"
_SCHEMAS = {
    "forward": f"({_QKV}, {_FORWARD}",
    "append_forward": f"(Tensor q, Tensor(a!) k, Tensor(b!) v, {_FORWARD}",
    "backward": f"({_OUR_BACKWARD}) -> {_FOUR}",
    "bias_backward": f"({_OUR_BACKWARD}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    "_flash_attn_forward": f"({_QKV}, {_CORE}, bool return_softmax) -> {_FOUR}",
    "_flash_attn_varlen_forward": (
        f"({_QKV}, {_LENGTHS}, float dropout_p, float softmax_scale, bool causal, "
        "SymInt window_size_left=-1, SymInt window_size_right=-1, float softcap=0.0, "
        "Tensor? alibi_slopes=None, bool return_softmax=False, Tensor? block_table=None, "
        f"Tensor? leftpad_k=None, Tensor? seqused_k=None, bool zero_tensors=False) -> {_FOUR}"
    ),
    "_flash_attn_backward": (
        f"({_BACKWARD}, {_CORE}, bool deterministic, Tensor? rng_state=None) -> Tensor"
    ),
    "_flash_attn_varlen_backward": (
        f"({_BACKWARD}, {_LENGTHS}, {_CORE}, bool deterministic, Tensor? rng_state=None, "
        "bool zero_tensors=False) -> Tensor"
    ),
}
_OUR_NAMES = {
    "softmax_scale": "scale",
    "window_size_left": "window_left",
    "window_size_right": "window_right",
    "softmax_lse": "lse",
    "return_softmax": "want_probabilities",
}
_CACHE_TENSORS = ("seqused_k", *FORWARD_ONLY)  # flash-attn's backward schemas have none of them
# For each operator, its arguments in order, under our names, with their defaults.
PARAMETERS = {
    operator: {
        _OUR_NAMES.get(argument.name, argument.name): argument.default_value
        for argument in torch._C.parse_schema(operator + schema).arguments
    }
    for operator, schema in _SCHEMAS.items()
}

# Before torch 2.4 there are no operators, and torch.compile breaks its graph at the call.
REGISTERED = hasattr(torch.library, "register_autograd")


class _Seed(threading.local):
    """Takes dropout's seed past flash-attn's schemas, which have no place for it.

    An operator that a checkpointing policy saves does not run again. Had it drawn its own seed,
    the generator would be a step behind for every later dropout that is recomputed.
    """

    rng_state: Tensor | None = None


_seed = _Seed()


def forward(options: Options, inputs: Tensors, want_probabilities: bool) -> Results:
    """Returns out, lse, S_dmask and rng_state."""
    rng_state = inputs.get("rng_state")
    if not REGISTERED:
        out, lse, probabilities = _passes.forward(options, inputs, want_probabilities)
    elif options.cache or options.interface > 2 or (rng_state is not None and is_compiling()):
        name = "append_forward" if "k_new" in inputs else "forward"
        out, lse, probabilities = _call(name, options, inputs, want_probabilities)
    else:
        name = "_flash_attn_varlen_forward" if "cu_seqlens_q" in inputs else "_flash_attn_forward"
        results: Results
        if rng_state is None:  # torch.compile refuses a side effect inside a checkpoint
            results = _call(name, options, inputs, want_probabilities)
            return results
        _seed.rng_state = rng_state
        try:
            results = _call(name, options, inputs, want_probabilities)
        finally:
            _seed.rng_state = None
        return results
    if rng_state is None:
        return out, lse, probabilities, out.new_empty(2, dtype=torch.int64)
    return out, lse, probabilities, rng_state.clone()


def backward(options: Options, inputs: Tensors, want_dbias: bool) -> Gradients:
    if not REGISTERED:
        return _passes.backward(options, inputs, want_dbias)
    if options.cache or options.interface > 2 or any(name in inputs for name in _CACHE_TENSORS):
        return tuple(_call("bias_backward" if want_dbias else "backward", options, inputs))
    name = "_flash_attn_varlen_backward" if "cu_seqlens_q" in inputs else "_flash_attn_backward"
    dq, dk, dv = (_passes.empty_like(inputs[part]) for part in ("q", "k", "v"))
    return dq, dk, dv, _call(name, options, {**inputs, "dq": dq, "dk": dk, "dv": dv})


def _call(name: str, options: Options, inputs: Tensors, want_probabilities: bool = False) -> Any:
    values: dict[str, Any] = {**dict(zip(Options._fields, options)), **inputs}
    values["want_probabilities"], values["zero_tensors"] = want_probabilities, "dout" in inputs
    if name.startswith("_"):
        values["scale"] = scale_of(options, inputs)
    operator = getattr(torch.ops.flash_attn, name).default
    return operator(*[values.get(parameter) for parameter in PARAMETERS[name]])


def parse(name: str, arguments: Sequence[Any]) -> tuple[Options, Tensors, bool]:
    """An operator's options, its tensors, and whether S_dmask is wanted."""
    values = {**PARAMETERS[name], **dict(zip(PARAMETERS[name], arguments))}
    scalars = {field: values[field] for field in Options._fields if field in values}
    options = Options(**scalars, cache=not name.startswith("_"))
    tensors = {key: value for key, value in values.items() if isinstance(value, Tensor)}
    if not options.dropout_p > 0:
        tensors.pop("rng_state", None)
    if name == "bias_backward" and "bias" not in tensors:
        raise ArgumentError("bias_backward needs a bias; without one, call backward")
    options = _passes.with_spare_rows(options, tensors, values.get("zero_tensors", False))
    return options, tensors, values.get("want_probabilities", False)


def _run(name: str, *arguments: Any) -> Any:
    options, inputs, want_probabilities = parse(name, arguments)
    _storage.check_strided(inputs)
    q, ours = inputs["q"], options.cache
    if not ours and options.dropout_p > 0 and "rng_state" not in inputs:
        drawn = _seed.rng_state
        usable = drawn is not None and _storage.has_storage(drawn)
        inputs["rng_state"] = (
            drawn.clone() if drawn is not None and usable else _passes.draw_rng_state(q)
        )
    if "dout" in inputs:
        gradients = _passes.backward(options, inputs, name == "bias_backward")
        return gradients if ours else gradients[3]
    results = _passes.forward(options, inputs, want_probabilities)
    if ours:
        return results
    return *results, inputs["rng_state"] if options.dropout_p > 0 else q.new_zeros(
        2, dtype=torch.int64
    )


def _fake(name: str, *arguments: Any) -> Any:
    options, inputs, want_probabilities = parse(name, arguments)
    check_devices(inputs)  # one meta tensor among real ones is enough to bring a call here
    q, ours = inputs["q"], options.cache
    lse = _passes.empty_lse(q)
    if "dout" in inputs:
        gradients = (*(_passes.empty_like(inputs[part]) for part in "qkv"), lse)
        if name == "bias_backward":
            return *gradients, _passes.empty_like(inputs["bias"])
        return gradients if ours else lse
    out = _passes.empty_out(q, inputs["v"])
    results = out, lse, _passes.empty_probabilities(options, inputs, want_probabilities)
    return results if ours else (*results, q.new_empty(2, dtype=torch.int64))


def _register() -> torch.library.Library:
    library = torch.library.Library("flash_attn", "FRAGMENT")
    for name, schema in _SCHEMAS.items():
        tags = [torch.Tag.pt2_compliant_tag]
        if "return_softmax" in schema:  # it may draw a seed, so running it again needs the same one
            tags.append(torch.Tag.nondeterministic_seeded)
        library.define(name + schema, tags=tuple(tags))
        library.impl(name, functools.partial(_run, name), "CompositeExplicitAutograd")
        torch.library.register_fake(
            f"flash_attn::{name}", functools.partial(_fake, name), lib=library
        )
    return library


LIBRARY = _register() if REGISTERED else None  # the registrations last as long as this object
