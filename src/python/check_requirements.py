"""`pip check`, for this interpreter's packages or for a folder of wheels.

pip's own takes only an installed environment, and holds it to this machine's glibc, not the nodes'.
"""

import os
import sys
from importlib.metadata import distributions
from pathlib import Path

from pip._vendor.packaging.requirements import Requirement
from pip._vendor.packaging.utils import canonicalize_name

# They come with the interpreter. Nothing at run time depends on their being whole.
TOOLS = {"pip", "setuptools", "wheel"}

path = [str(wheel) for wheel in Path(sys.argv[1]).glob("*.whl")] if sys.argv[1:] else sys.path
packages = {canonicalize_name(found.name): found for found in distributions(path=path)}
problems = []
for name, package in sorted(packages.items()):
    for need in map(Requirement, package.requires or ()):
        if need.marker and not need.marker.evaluate({"extra": ""}):
            continue
        have = packages.get(canonicalize_name(need.name))
        if have and need.specifier.contains(have.version, prereleases=True):
            continue
        if have and have.metadata.get("Summary", "").endswith("built by fabuild"):
            continue  # ours meet any version, as fetch has said
        state = f"there is {have.version}" if have else "it is missing"
        line = f"{name} {package.version} requires {need.name}{need.specifier}, but {state}"
        by_conda = (package.read_text("INSTALLER") or "").strip() == "conda"
        if name in TOOLS or by_conda or (have and os.environ.get("FABUILD_PROJECT_DECIDES")):
            sys.stdout.write(line + "\n")
        else:
            problems.append(line)
sys.exit("\n".join(problems) or None)
