"""Values that real models produce and a normal distribution does not.

Each function changes a padded batch of normal q, k and v in place. `size` says how much.
"""

import torch


def normal(_q, _k, _v, _size):
    pass


def sink(q, k, _v, size, rows=slice(1)):
    """The first key has the score `size` with every query, and the others stay near 0."""
    k[:, rows] = 0
    q[..., 0], k[..., 0] = 8, 0
    k[:, rows, :, 0] = size / 8 * q.shape[-1] ** 0.5


def sinks(q, k, v, size):
    """One every 97 keys, so that windows and later blocks meet them too."""
    sink(q, k, v, size, slice(50, None, 97))


def stairs(q, k, _v, size):
    """The scores rise by `size` every 270 keys towards the first, which the kernels meet last.

    Entries are multiples of a half, so that the FP8 tensor cores keep the small terms of q.k too.
    """
    step = torch.arange(k.shape[1], device=k.device).flip(0) // 270
    q[..., 0], k[..., 0] = 8, step[:, None] * (size / 8 * q.shape[-1] ** 0.5)
    for x in (q, k):
        x.copy_((2 * x).round() / 2)


def outliers(q, k, v, size):
    """One channel of k and one of v lie near `size`."""
    q[..., -1] *= 4
    k[..., -1] = size * (1 + k[..., -1] / 16)
    v[..., 0] = size * (1 + v[..., 0] / 4)


def spread(q, k, _v, size):
    """The scores' standard deviation is `size`."""
    q *= size**0.5
    k *= size**0.5


def shifted(q, k, _v, size):
    """Every score lies near `size`."""
    q[..., 0], k[..., 0] = 8, size / 8 * q.shape[-1] ** 0.5


def huge(q, k, _v, size):
    """The best scores are near 70 * size^2, and every third key ties with one far from it.

    Entries are small multiples of `size`, a power of two, so that q.k is exact in fp32.
    """
    for x in (q, k):
        x.copy_((5 * x).round().clamp(-8, 8) * size)
    half = k.shape[1] // 2
    k[:, half : 2 * half : 3] = k[:, :half:3]


def huge_negative(q, k, v, size):
    huge(q, k, v, size)
    q.copy_(q.abs().clamp(min=size))
    k.copy_(-k.abs().clamp(min=size))


# For each kind, the sizes that the sweep draws from.
SIZES = {
    normal: (1,),
    sink: (4, 8, 12, 15, 18, 25, 40),
    sinks: (6, 12, 15, 20),
    outliers: (10, 40),
    spread: (1e-8, 1e-4, 0.02, 4, 10, 30),
    shifted: (-300, -100, -20, 20, 100, 300),
    huge: (2, 2**4, 2**6, 2**8, 2**10, 2**12, 2**12, 2**14, 2**24),
    huge_negative: (2, 2**6, 2**10, 2**12, 2**12, 2**14, 2**24),
}
HUGE = (huge, huge_negative)


def sizes(kind, dtype):
    return [size for size in SIZES[kind] if 8 * size < torch.finfo(dtype).max]


def losses(kind, dtype):
    """Factors for dout, up to where fp16 would overflow in dS and a loss scaler step back."""
    if dtype == torch.bfloat16:
        return (1, 1, 2**16, 2**-20)
    if kind in HUGE:
        return (2**-8,)
    return (1, 8, 2**-8) if kind is outliers else (1, 16, 128, 256, 2**-8)
