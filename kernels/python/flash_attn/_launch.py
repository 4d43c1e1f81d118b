"""Runs one pass on real tensors, in as little host time as Python allows.

For each Signature and its sizes, the finished fabattn_params is kept as 64-bit words, so a call
like an earlier one only copies them and fills in addresses. Nothing else takes a tensor's address.
"""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from . import _library
from ._library import BACKWARD, FORWARD, Params
from ._problem import BACKWARD_RESULTS, VIEWS, Options, Tensors, blind_lse, check_devices, scale_of
from ._signature import Numbers, Signature, alignment, has_usable_layout, word
from ._storage import LOW_ADDRESS, has_storage, readable


class Plan(NamedTuple):
    """What the library chose for one pass."""

    kernel: str
    backward: bool
    num_splits: int
    workspace_size: int


class _Family(NamedTuple):
    """The calls of one Signature."""

    calls: dict[Numbers, tuple[array[int], _library.Plan]]
    function: Callable[[bytes], int]
    slots: tuple[tuple[int, int], ...]  # per tensor: its word, and the address bits that must be 0
    device: int
    signature: Signature


# Set by flash_attn.fabattn. Process-wide, so that autograd's threads see them.
kernel_prefix: bytes | None = None
recorders: list[list[Plan]] = []

# Variable-length training meets new sizes for ever, and a scale may follow the length.
_MAX_FAMILIES, _MAX_CALLS = 256, 256
_families: dict[object, _Family] = {}
_OUTPUTS = {FORWARD: ("out", "lse", "probabilities"), BACKWARD: (*BACKWARD_RESULTS, "dsinks")}
_STREAM, _WORKSPACE, _WORKSPACE_SIZE = map(word, ("stream", "workspace", "workspace_size"))
_PLAN_SIZE = ctypes.sizeof(_library.Plan)


def _public_current_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# The private function, which torch.compile's own output calls, is several microseconds faster.
current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", _public_current_stream
)


def launch(direction: int, options: Options, tensors: Tensors) -> None:
    """Queues the pass on torch's current stream. `tensors` holds its outputs too."""
    prefix = kernel_prefix
    kinds: list[Any] = [direction, prefix, options[:7], options[9:]]  # all but the two lengths
    sizes = [0, 2, options[7], options[8]]
    addresses = []
    try:
        for name, tensor in tensors.items():
            shape = tensor.shape
            kinds += name, len(shape), tensor.dtype, tensor.device
            sizes += shape
            sizes += tensor.stride()
            addresses.append(address := tensor.data_ptr())
            if tensor.is_neg() or (address < LOW_ADDRESS and not has_storage(tensor)):
                break
        else:
            name = ""
    except RuntimeError:
        if has_storage(tensor):
            raise
    if name:  # to the library, a null address would mean that the option is off
        return _launch_on_plain(direction, options, tensors)

    family = _families.get(key := tuple(kinds))
    if family is None:
        if any(isinstance(option, torch.Tensor) for option in options):
            return launch(direction, _by_value(options), tensors)
        family = _add_family(
            key, direction, Signature(direction, options, tensors, prefix), tensors
        )
    calls, function, slots, device, signature = family
    call = calls.get(numbers := tuple(sizes))
    if call is None:
        template, params = signature.describe(numbers)
        if _has_no_work(params, tensors):
            return _fill_without_keys(direction, options, tensors)
        wide_values = params.head_dim_v > params.head_dim and "qv" not in tensors
        if wide_values or not signature.has_usable_layouts(numbers, tensors):
            return _launch_on_copies(direction, options, tensors)
        plan = _library.Plan(_PLAN_SIZE)
        if status := _library.load().fabattn_get_plan(params, direction, plan):
            raise _library.failure(status)
        template[_WORKSPACE_SIZE] = plan.workspace_size
        if len(calls) >= _MAX_CALLS:
            calls.clear()
        call = calls[numbers] = template, plan

    words = call[0][:]
    for (slot, low_bits), address in zip(slots, addresses):
        if address & low_bits:
            return _launch_on_copies(direction, options, tensors)
        words[slot] = address
    words[_STREAM] = current_stream(device)
    if size := words[_WORKSPACE_SIZE]:
        # Freed on return: the allocator hands it only to work queued later on this stream.
        workspace = tensors["q"].new_empty(size, dtype=torch.uint8)
        words[_WORKSPACE] = workspace.data_ptr()
    if status := function(words.tobytes()):
        raise _library.failure(status)
    for plans in recorders:
        plans.append(Plan(call[1].kernel.decode(), direction == BACKWARD, call[1].num_splits, size))
    return None


def _by_value(options: Options) -> Options:
    """A tensor in a key would match by identity, even after its value has changed."""
    return Options._make(o.item() if isinstance(o, torch.Tensor) else o for o in options)


def _add_family(key: object, direction: int, signature: Signature, tensors: Tensors) -> _Family:
    library = _library.load()
    if len(_families) >= _MAX_FAMILIES:
        _families.clear()
    family = _families[key] = _Family(
        {},
        library.fabattn_backward if direction == BACKWARD else library.fabattn_forward,
        tuple((word(name), 15 if name in VIEWS else 0) for name in tensors),
        tensors["q"].get_device(),
        signature,
    )
    return family


def _outputs(direction: int, tensors: Tensors) -> list[str]:
    return [name for name in _OUTPUTS[direction] if name in tensors]


def _written(direction: int, tensors: Tensors) -> list[str]:
    return _outputs(direction, tensors) + (["k", "v"] if "k_new" in tensors else [])


def _has_no_work(params: Params, tensors: Tensors) -> bool:
    if not (params.batch and ((params.seqlen_k and tensors["k"].numel()) or params.sinks)):
        return True
    return not ((params.seqlen_q and tensors["q"].numel()) or params.seqlen_new)


def _fill_without_keys(direction: int, options: Options, tensors: Tensors) -> None:
    for name in _outputs(direction, tensors):
        tensors[name].detach().fill_(blind_lse(options) if name == "lse" else 0.0)


def _launch_on_plain(direction: int, options: Options, tensors: Tensors) -> None:
    """Stands a plain tensor in for each whose memory does not hold its values, or refuses it."""
    check_devices(tensors)
    written = _written(direction, tensors)
    real = {name: readable(name, t, name in written) for name, t in tensors.items()}
    plain = {name: tensor.resolve_neg() for name, tensor in real.items()}
    launch(direction, options, plain)
    for name in written:
        if real[name].is_neg():
            real[name].detach().copy_(plain[name])


def _launch_on_copies(direction: int, options: Options, tensors: Tensors) -> None:
    """Stands an aligned copy in for each tensor that needs one.

    Zeros pad its rows to a multiple of 16 bytes, and to v's width: without qv, the library takes no
    v wider than q.
    """
    copies, unit = {}, alignment(tensors["q"])
    least = 0 if "qv" in tensors else tensors["v"].shape[-1]
    for name, tensor in tensors.items():
        if name not in VIEWS:
            if not has_usable_layout(name, tensor):
                copies[name] = tensor.detach().contiguous()
            continue
        *rows, columns = tensor.shape
        width = -(-max(columns, least) // unit) * unit
        if width != columns or tensor.data_ptr() % 16 or not has_usable_layout(name, tensor):
            copies[name] = tensor.new_zeros(*rows, width)
            copies[name][..., :columns] = tensor.detach()
    launch(direction, options._replace(scale=scale_of(options, tensors)), {**tensors, **copies})
    for name in _written(direction, tensors):
        if name in copies:
            tensors[name].detach().copy_(copies[name][..., : tensors[name].shape[-1]])
