"""Packages that cannot be imported without a GPU's libraries, by their sources in $SOURCES.

Only `make test-wheel` runs it.
"""

import __future__

import ast
import functools
import importlib.metadata
import inspect
import os
import warnings
from pathlib import Path

import pytest
import torch
from packaging.version import Version

import flash_attn
from callers import needs_fa3, needs_fa4


def releases(package):
    folders = sorted(Path(os.environ["SOURCES"]).glob(f"{package}==*"))
    assert folders
    return pytest.mark.parametrize("folder", folders, ids=[folder.name for folder in folders])


def statements(path):
    return ast.parse(path.read_text()).body


def load_transformer_engine(folder, version_of):
    """Runs the statements with which it looks for flash-attn, and returns their globals."""
    folder /= "transformer_engine/pytorch/attention/dot_product_attention"
    names = {
        "PkgVersion": Version, "PackageNotFoundError": importlib.metadata.PackageNotFoundError,
        "get_pkg_version": version_of, "torch": torch, "inspect": inspect, "warnings": warnings,
    }  # fmt: skip

    def run(file, is_wanted):
        chosen = list(filter(is_wanted, statements(folder / file)))
        exec(
            compile(ast.Module(chosen, []), file, "exec", __future__.annotations.compiler_flag),
            names,
        )

    run("utils.py", lambda node: getattr(node, "name", "") == "FlashAttentionUtils")
    names["fa_utils"] = names["FlashAttentionUtils"]
    run("backends.py", lambda node: isinstance(node, ast.Try))
    return names


def with_version(ours, distribution):
    return ours if distribution == "flash-attn" else importlib.metadata.version(distribution)


@releases("transformer-engine")
@pytest.mark.parametrize("version", ["2.8.3", "2.8.3+fabuild.1"])
def test_transformer_engine_refuses_a_local_version_through_2_14(version, folder):
    """This is the range in strict_consumers, src/python/wheel.c."""
    engine = load_transformer_engine(folder, functools.partial(with_version, version))
    strict = Version(folder.name.split("==")[1]) < Version("2.15")
    assert engine["fa_utils"].is_installed == (not strict or "+" not in version)
    if engine["fa_utils"].is_installed:
        assert engine["flash_attn_func"] is flash_attn.flash_attn_func


@needs_fa3
@releases("transformer-engine")
def test_transformer_engine_takes_fa3(folder):
    import flash_attn_interface

    engine = load_transformer_engine(folder, importlib.metadata.version)
    assert engine["fa_utils"].v3_is_installed
    assert engine["_flash_attn_bwd_v3"] is flash_attn_interface._flash_attn_backward


@needs_fa4
@releases("flash-attn-4")
@pytest.mark.parametrize(
    "name", ["flash_attn_func", "flash_attn_varlen_func", "_flash_attn_fwd", "_flash_attn_bwd"]
)
def test_each_parameter_of_upstreams_fa4_is_named(name, folder):
    from flash_attn.cute import interface

    body = statements(folder / "flash_attn/cute/interface.py")
    (theirs,) = (node.args for node in body if getattr(node, "name", "") == name)
    wanted = [argument.arg for argument in theirs.args + theirs.kwonlyargs]
    ours = inspect.signature(getattr(interface, name)).parameters
    assert set(wanted) <= set(ours)
    positional = [p.name for p in ours.values() if p.kind != p.KEYWORD_ONLY]
    assert positional == wanted[: len(positional)]
