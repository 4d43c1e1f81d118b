"""The passes for a call that someone else has to see: a compiler, a dispatch mode, a transform of
torch.func, or a tensor subclass among the arguments.

This costs more than a small attention call does, so eager code goes round it: `observed` says when
it may not. Every layer takes its own wrappers off and comes back here with what is left.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor, strided
from torch.autograd import forward_ad

from . import _ops, _storage, _vmap
from ._library import ArgumentError
from ._ops import REGISTERED
from ._passes import Gradients, Results, sinks_gradient
from ._problem import (
    BACKWARD_RESULTS,
    FORWARD_RESULTS,
    Options,
    Tensors,
    is_compiling,
    label,
    unpacked,
)

_Returned = TypeVar("_Returned")

_dispatch_modes = torch._C._len_torch_dispatch_stack
_transforms_active = torch._C._are_functorch_transforms_active
_is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
_jit_tracing = torch._C._is_tracing


def observed(tensors: Iterable[Tensor]) -> bool:
    """Whether a call with these tensors must not go straight to the library."""
    if is_compiling():
        return REGISTERED
    if REGISTERED and (_dispatch_modes() or _jit_tracing()):
        return True
    for tensor in tensors:
        if type(tensor) is not Tensor or tensor.is_nested or tensor.layout is not strided:
            return True
        if _is_wrapped(tensor):  # even if its transform has ended
            return True
    return _transforms_active() or forward_ad._current_level >= 0


def is_dtensor(tensor: Tensor) -> bool:
    """There is none before its module, which is slow to import, has been imported."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and hasattr(module, "DTensor") and isinstance(tensor, module.DTensor)


def forward(options: Options, inputs: Tensors, want_probabilities: bool) -> Results:
    """Returns out, lse, S_dmask and rng_state. Unless there is a cache, out is differentiable."""
    if any(is_dtensor(tensor) for tensor in inputs.values()):
        from . import _dtensor

        out, lse, probabilities, rng_state = _dtensor.apply(
            lambda local: forward(options, local, want_probabilities),
            FORWARD_RESULTS,
            options,
            inputs,
        )
        return out, lse, probabilities, rng_state
    inputs = unpacked(inputs)
    if not _needs_function(options, inputs):
        return _naming_wrappers(_ops.forward, options, inputs, want_probabilities)
    # torch.compile cannot trace a Function that is given one tensor twice.
    inputs["k"], inputs["v"] = (inputs[name].view_as(inputs[name]) for name in ("k", "v"))
    results: Results = _Forward.apply(options, tuple(inputs), want_probabilities, *inputs.values())
    return results


def backward(options: Options, inputs: Tensors, want_dbias: bool = False) -> Gradients:
    """`inputs` also holds out, lse and dout."""
    if any(is_dtensor(tensor) for tensor in inputs.values()):
        from . import _dtensor

        run = functools.partial(backward, options, want_dbias=want_dbias)
        return tuple(_dtensor.apply(run, _gradient_names(want_dbias), options, inputs))
    if is_compiling():
        return _ops.backward(options, inputs, want_dbias)
    results: Gradients = _Backward.apply(options, tuple(inputs), want_dbias, *inputs.values())
    return results


def _gradient_names(want_dbias: bool) -> tuple[str, ...]:
    return (*BACKWARD_RESULTS, "dbias") if want_dbias else BACKWARD_RESULTS


def _needs_function(options: Options, inputs: Tensors) -> bool:
    """An operator's own gradient is unknown to torch.func, and is not told of `deterministic`."""
    if options.deterministic or not REGISTERED:
        return True
    if is_compiling() or any(map(torch._is_functional_tensor, inputs.values())):
        return False
    return _transforms_active() or forward_ad._current_level >= 0


def _naming_wrappers(
    function: Callable[..., _Returned], options: Options, inputs: Tensors, *rest: bool
) -> _Returned:
    """A subclass that cannot dispatch an operator does not say which argument it was."""
    if is_compiling():
        return function(options, inputs, *rest)
    try:
        return function(options, inputs, *rest)
    except (TypeError, NotImplementedError) as cause:
        for name, tensor in inputs.items():
            if not _storage.has_storage(tensor) and not _storage.is_collective(tensor):
                raise ArgumentError(
                    f"{label(name)} is a {type(tensor).__name__}, which cannot run attention "
                    f"({cause}): pass a plain tensor"
                ) from cause
        raise


def _save(ctx: Any, options: Options, inputs: Tensors, results: Sequence[Tensor]) -> None:
    saved = {**inputs, "out": results[0], "lse": results[1]}
    if options.dropout_p > 0 and len(results) > 3:
        saved["rng_state"] = results[3]
    ctx.options, ctx.saved_names = options, tuple(saved)
    ctx.save_for_backward(*saved.values())
    ctx.mark_non_differentiable(*results[2 if options.interface == 4 else 1 :])


def _gradients(ctx: Any, dout: Tensor, dlse: Tensor, arguments: Sequence[str]) -> Tensors:
    """`arguments` names those of the forward pass, in order."""
    inputs = {**dict(zip(ctx.saved_names, ctx.saved_tensors)), "dout": dout}
    if ctx.options.interface == 4:
        inputs["dlse"] = dlse
    want_dbias = "bias" in inputs and ctx.needs_input_grad[arguments.index("bias")]
    dq, dk, dv, softmax_d, *dbias = backward(ctx.options, inputs, want_dbias)
    gradients = {"q": dq, "k": dk, "v": dv}
    if want_dbias:
        gradients["bias"] = dbias[0]
    if "sinks" in inputs:
        gradients["sinks"] = sinks_gradient(inputs["sinks"], inputs["lse"], softmax_d)
    return gradients


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(options: Options, names: Sequence[str], want: bool, *tensors: Tensor) -> Results:
        return _naming_wrappers(_ops.forward, options, dict(zip(names, tensors)), want)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Results) -> None:
        ctx.names = inputs[1]
        _save(ctx, inputs[0], dict(zip(inputs[1], inputs[3:])), output)

    @staticmethod
    def backward(ctx: Any, dout: Tensor, dlse: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _gradients(ctx, dout, dlse, ("options", "names", "want", *ctx.names))
        return None, None, None, *[gradients.get(name) for name in ctx.names]

    @staticmethod
    def vmap(
        info: Any,
        in_dims: Any,
        options: Options,
        names: Sequence[str],
        want: bool,
        *tensors: Tensor,
    ) -> Any:
        run = functools.partial(forward, options, want_probabilities=want)
        inputs = dict(zip(names, tensors))
        return _vmap.apply(run, FORWARD_RESULTS, options, inputs, in_dims[3:], info.batch_size)


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(options: Options, names: Sequence[str], want: bool, *tensors: Tensor) -> Gradients:
        return _naming_wrappers(_ops.backward, options, dict(zip(names, tensors)), want)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Gradients) -> None:
        pass

    @staticmethod
    def backward(_ctx: Any, *_: Tensor) -> NoReturn:
        raise RuntimeError("cannot differentiate twice: attention has first derivatives only")

    @staticmethod
    def vmap(
        info: Any,
        in_dims: Any,
        options: Options,
        names: Sequence[str],
        want: bool,
        *tensors: Tensor,
    ) -> Any:
        run = functools.partial(backward, options, want_dbias=want)
        inputs, results = dict(zip(names, tensors)), _gradient_names(want)
        return _vmap.apply(run, results, options, inputs, in_dims[3:], info.batch_size)


def _register_gradient(name: str) -> None:
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        options, tensors, _ = _ops.parse(name, inputs)
        _save(ctx, options, tensors, output)

    def differentiate(
        ctx: Any, dout: Tensor, dlse: Tensor, *_: Tensor
    ) -> tuple[Tensor | None, ...]:
        gradients = _gradients(ctx, dout, dlse, tuple(_ops.PARAMETERS[name]))
        return tuple(map(gradients.get, _ops.PARAMETERS[name]))[: len(ctx.needs_input_grad)]

    torch.library.register_autograd(
        f"flash_attn::{name}", differentiate, setup_context=setup_context, lib=_ops.LIBRARY
    )


if REGISTERED:
    for _name in ("forward", "_flash_attn_forward", "_flash_attn_varlen_forward"):
        _register_gradient(_name)
