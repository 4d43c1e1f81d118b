"""The sitecustomize of each process in which pip or uv asks a build backend for metadata.

A source package states its metadata, and a stub answers with that. A folder or a repository does
not, so its own backend is installed and asked. Whichever it is runs with no network.
"""

import ctypes
import hashlib
import os
import subprocess
import sys
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000


def install_backend(stubs: str) -> None:
    from pip._vendor import tomli

    file = Path("pyproject.toml")
    project = tomli.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    needs = project.get("build-system", {}).get("requires", ["setuptools", "wheel"])
    layer = Path(stubs).with_name("backend-" + hashlib.sha256(repr(needs).encode()).hexdigest())
    if needs and not layer.exists():
        temp = f"{layer}.{os.getpid()}"
        subprocess.run(
            [
                sys.executable, "-I", "-m", "pip", "install", "--quiet", "--no-compile",
                "--no-input", "--disable-pip-version-check", "--root-user-action=ignore",
                "--only-binary=:all:", "--target", temp, "--requirement", f"{stubs}/indexes.txt",
                "--", *needs,
            ],
            check=True,
        )  # fmt: skip
        if not layer.exists():
            os.rename(temp, layer)
    sys.path[sys.path.index(stubs)] = os.environ["PYTHONPATH"] = str(layer)
    os.environ["PATH"] = f"{layer}/bin:{os.environ.get('PATH', os.defpath)}"


def leave_network() -> None:
    """As core/offline.c does, which has found that the kernel allows it."""
    unshare, uid, gid = ctypes.CDLL(None).unshare, os.geteuid(), os.getegid()
    if unshare(CLONE_NEWNET) != 0:
        unshare(CLONE_NEWUSER | CLONE_NEWNET)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


try:
    # Another Python, such as that of a credential helper, needs its network.
    if os.path.samefile(sys.executable, os.environ.pop("FABUILD_BACKEND_PYTHON", os.devnull)):
        if not Path("PKG-INFO").exists():
            install_backend(os.path.dirname(__file__))
        if os.environ.get("FABUILD_GO_OFFLINE"):
            leave_network()
except Exception as error:  # Python would only warn, and go on to the backend
    print(f"cannot prepare the build backend of {Path.cwd()}: {error}", file=sys.stderr, flush=True)
    os._exit(1)
