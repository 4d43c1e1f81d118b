"""A build backend (PEP 517) that answers with the metadata that a source package states.

pip saves no source package before its backend has given it metadata, and a CUDA extension's own
backend needs torch and nvcc for that. fetch puts this one in its place, so no package's code runs.
"""

import email
import importlib.metadata
import os
import re
import sys
from pathlib import Path

__legacy__ = sys.modules[__name__]  # the backend of a package that names none


def prepare_metadata_for_build_wheel(
    metadata_directory: str,
    config_settings: object = None,  # noqa: ARG001
) -> str:
    stated = email.message_from_bytes(Path("PKG-INFO").read_bytes())
    name = stated["Name"].replace("-", "_")
    folder = Path(metadata_directory, f"{name}-{stated['Version']}.dist-info")
    folder.mkdir()
    text = Path("PKG-INFO").read_bytes()
    # Such a package stated the CUDA of its maker's machine, and will ask for that of its build.
    if "requires-dist" in map(str.lower, stated.get_all("Dynamic", [])):
        ours = os.environ["FABUILD_CUDA_MAJOR"].encode()
        text = re.sub(rb"(?m)^(Requires-Dist: [\w.-]+[-_]cu)\d\d\b", rb"\g<1>" + ours, text)
    # Older setuptools leaves the requirements out of PKG-INFO, and keeps them in this file.
    old = next(Path().glob(f"**/{name}.egg-info/requires.txt"), None)
    if old and not stated["Requires-Dist"]:
        needs = importlib.metadata.PathDistribution(old.parent).requires or []
        extras = {extra for need in needs for extra in re.findall('extra == "(.*?)"', need)}
        added = [f"Requires-Dist: {need}" for need in needs]
        added += [f"Provides-Extra: {extra}" for extra in extras]
        text = "".join(line + "\n" for line in added).encode() + text
    (folder / "METADATA").write_bytes(text)
    return folder.name
