#!/usr/bin/env python3
"""A conda client for a machine that has none: as much of `micromamba install` as fabuild uses.

It is py-rattler, which pip installs below $FABUILD_CLIENT_DIR on first use. This file must parse
in Python 3.6, so that it can look for a newer one.
"""

import argparse
import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

NEEDS = ["py-rattler==0.30.0", "PyYAML>=6,<7"]
OLDEST_PYTHON = (3, 10)
CHANNEL = "conda-forge"
DOWNLOADS_AT_ONCE = 4


def use_newer_python() -> None:
    for minor in range(20, OLDEST_PYTHON[1] - 1, -1):
        python = shutil.which(f"python3.{minor}")
        if python and subprocess.call([python, "-c", "import pip"], stderr=subprocess.DEVNULL) == 0:
            os.execv(python, [python, *sys.argv])
    sys.exit("py-rattler needs Python 3.10 or later on PATH: try `module load python`")


def install_needs() -> None:
    key = hashlib.sha256(repr((NEEDS, sys.implementation.cache_tag)).encode()).hexdigest()
    folder = Path(os.environ["FABUILD_CLIENT_DIR"], key[:16])
    if not (folder / "rattler/__init__.py").exists():
        temp = Path(os.environ.get("TMPDIR", folder.parent), "py-rattler")
        pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--only-binary=:all:"]
        result = subprocess.run(
            [*pip, "--no-input", "--no-compile", "--target", str(temp), *NEEDS],
            env=dict(os.environ, PIP_USER="0", PIP_REQUIRE_VIRTUALENV="0"),
            stdout=subprocess.DEVNULL,
        )
        if result.returncode:
            sys.exit("pip cannot install py-rattler: check its index, or put micromamba on PATH")
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        temp.rename(folder)
    if os.access(folder, os.W_OK):
        os.utime(folder)  # for `cache gc`
    sys.path.insert(0, str(folder))


def read_condarc() -> "dict[str, Any]":
    import yaml

    config = os.environ.get("XDG_CONFIG_HOME", "~/.config")
    places = ["/etc/conda/.condarc", "/etc/conda/condarc", f"{config}/conda/.condarc"]
    places += [f"{config}/conda/condarc", "~/.conda/.condarc", "~/.conda/condarc", "~/.condarc"]
    places += ["~/.mambarc", os.environ.get("CONDARC", ""), os.environ.get("MAMBARC", "")]
    settings: dict[str, Any] = {}
    for place in filter(os.path.isfile, map(os.path.expanduser, places)):
        settings.update(yaml.safe_load(Path(place).read_bytes()) or {})
    for key in ("channel_alias", "ssl_verify"):
        for variable in (f"CONDA_{key.upper()}", f"MAMBA_{key.upper()}"):
            settings[key] = os.environ.get(variable, settings.get(key))
    return settings


def apply_condarc() -> str:
    """Sets the proxy and the certificates, and gives the channel's name or its mirror's URL."""
    settings = read_condarc()
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        os.environ[f"{scheme}_proxy"] = os.environ[f"{scheme.upper()}_PROXY"] = proxy
    authorities = os.path.expanduser(str(settings["ssl_verify"]))
    if os.path.isfile(authorities):
        os.environ["SSL_CERT_FILE"] = authorities
    urls = [url.rstrip("/") for url in settings.get("channels") or []]
    mirrors = [url for url in urls if "://" in url and url.endswith("/" + CHANNEL)]
    mirrors += (settings.get("mirrored_channels") or {}).get(CHANNEL, [])
    bases = [(settings.get("custom_channels") or {}).get(CHANNEL), settings["channel_alias"]]
    mirrors += [f"{base.rstrip('/')}/{CHANNEL}" for base in bases if base]
    return os.path.expandvars(mirrors[0]) if mirrors else CHANNEL


async def install(args: argparse.Namespace) -> "list[dict[str, Any]]":
    channel = apply_condarc()
    import rattler
    from rattler import networking, package_streaming

    client = rattler.Client([networking.RetryMiddleware(), networking.AuthenticationMiddleware()])
    cache = Path(os.environ.get("CONDA_PKGS_DIRS", f"{args.prefix}/pkgs")).resolve()
    gateway = rattler.Gateway(cache / "cache", client=client)
    if args.download_only:
        subdirs = [rattler.Subdir.current(), "noarch"]
        found = await gateway.query([channel], subdirs, args.specs, recursive=False)
        turns = asyncio.Semaphore(DOWNLOADS_AT_ONCE)

        async def download(record: Any) -> None:
            async with turns:
                await package_streaming.download_to_path(
                    client, record.url, cache / record.file_name
                )

        await asyncio.gather(*(download(record) for records in found for record in records))
        return []
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    records = await rattler.solve(
        [channel], args.specs, gateway, virtual_packages=machine, add_pip_as_python_dependency=True
    )
    if not args.dry_run:
        await rattler.install(records, args.prefix, cache, client=client, show_progress=False)
    return [dict(json.loads(record.to_json()), fn=record.file_name) for record in records]


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--json", "--yes", "--no-pin", "--override-channels", "--no-deps"):
        parser.add_argument(flag, action="store_true", help="always so")
    parser.add_argument("--channel", choices=[CHANNEL])
    parser.add_argument("--prefix", required=True)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--download-only", action="store_true")
    parser.add_argument("specs", nargs="+")
    args = parser.parse_args(sys.argv[2:])
    if sys.version_info < OLDEST_PYTHON:
        use_newer_python()
    install_needs()
    try:
        print(json.dumps({"actions": {"LINK": asyncio.run(install(args))}}), flush=True)
    except Exception as error:  # rattler's have no common class
        sys.exit(str(error))
    os._exit(0)  # its threads may outlive the interpreter, and crash it


main()
