"""Prints what `packaging` selects from a pylock.toml (PEP 751) for the nodes. See pylock.c."""

import argparse
import json
import re
import ssl
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, url2pathname, urlopen

import tomllib
from packaging import pylock, tags
from packaging.markers import default_environment
from packaging.utils import canonicalize_name
from pip._internal.models.index import PyPI

NEWEST_GLIBC = 99

parser = argparse.ArgumentParser()
for option in ("file", "--base", "--python", "--cpu", "--glibc"):
    parser.add_argument(option)
for option in ("--extra", "--group", "--no-binary"):
    parser.add_argument(option, action="append", default=[])
parser.add_argument("--from-uv", action="store_true")
args = parser.parse_args()


def load() -> pylock.Pylock:
    data = tomllib.loads(Path(args.file).read_text("utf-8-sig"))
    # uv has no hash for a file in a folder, nor for one on an index that gives none.
    for package in data.get("packages", []) if args.from_uv else []:
        for file in (*package.get("wheels", []), package.get("sdist"), package.get("archive")):
            if file and not file.get("hashes"):
                file["hashes"] = {"unknown": ""}
    lock = pylock.Pylock.from_dict(data)
    choices = ("extras", args.extra, lock.extras), ("groups", args.group, lock.dependency_groups)
    for key, chosen, offered in choices:
        if unknown := sorted(set(chosen) - set(map(canonicalize_name, offered or []))):
            has = ", ".join(offered or ["none"])
            sys.exit(f'It has no "{unknown[0]}" among its {key} (python.{key}). It has: {has}.')
    return lock


@cache
def wheel_tags(glibc: int) -> list[tags.Tag]:
    legacy = {17: ["manylinux2014"], 12: ["manylinux2010"], 5: ["manylinux1"]}
    names = [n for m in range(glibc, 4, -1) for n in (f"manylinux_2_{m}", *legacy.get(m, []))]
    platforms = [f"{name}_{args.cpu}" for name in (*names, "linux")]
    version = 3, int(args.python.split(".")[1])
    abi = f"cp3{version[1]}"
    return [
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, abi, platforms),
    ]


def select(lock: pylock.Pylock, glibc: int) -> Any:
    """The file, folder or repository of the lock's one package; None if its marker is false."""
    environment = default_environment()
    environment["python_full_version"] = environment["implementation_version"] = args.python
    environment["python_version"] = args.python.rpartition(".")[0]
    chosen = lock.select(
        environment=environment,
        tags=wheel_tags(glibc),
        extras=args.extra,
        dependency_groups=[*(lock.default_groups or []), *args.group],
        prefer_sdist_predicate=lambda name: name in args.no_binary or ":all:" in args.no_binary,
    )
    return next((source for _, source in chosen), None)


@cache
def is_reachable(server: str) -> bool:
    try:
        urlopen(Request(server, method="HEAD"), timeout=15).close()
    except OSError as error:
        return isinstance(error, HTTPError) or isinstance(error.args[0], ssl.SSLError)
    return True


def location(package: pylock.Package, source: Any) -> str | None:
    """None leaves it to pip's indexes, so that the site's mirror serves a lock from elsewhere."""
    if isinstance(source, pylock.PackageDirectory):
        return Path(args.base, source.path, source.subdirectory or "").resolve().as_uri()
    url: str = source.url or Path(args.base, source.path).resolve().as_uri()
    if isinstance(source, (pylock.PackageWheel, pylock.PackageSdist)):
        parts = urlsplit(url)
        if parts.scheme == "file":
            return url if Path(url2pathname(parts.path)).exists() else None
        if parts.hostname == PyPI.file_storage_domain or package.index == PyPI.simple_url:
            return None
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return url if "sha256" not in source.hashes or is_reachable(server) else None
    if isinstance(source, pylock.PackageVcs):
        url = f"{source.type}+{url}@{source.commit_id}"
    return url + (f"#subdirectory={quote(source.subdirectory)}" if source.subdirectory else "")


def describe(lock: pylock.Pylock, package: pylock.Package) -> dict[str, Any] | None:
    alone = replace(lock, packages=[package])
    about = {"name": package.name, "version": str(package.version or "")}
    try:
        source = select(alone, int(args.glibc))
    except pylock.PylockSelectError as error:
        if "No wheel found" not in str(error) or not package.wheels:
            raise
        return {**about, "unfit": package.wheels[0].filename}
    if not source:
        return None
    sdist = isinstance(source, pylock.PackageSdist)
    newer = select(alone, NEWEST_GLIBC) if sdist else source
    files = package.wheels if isinstance(source, pylock.PackageWheel) else None
    return {
        **about,
        "url": location(package, source),
        "ref": getattr(source, "requested_revision", None),
        "hashes": [getattr(file, "hashes", {}).get("sha256") for file in files or [source]],
        "sdist": sdist or None,
        "unfit": None if newer is source else newer.filename,
    }


try:
    whole = load()
    json.dump(list(filter(None, (describe(whole, one) for one in whole.packages))), sys.stdout)
except UnicodeDecodeError:
    sys.exit("It is not UTF-8, as TOML must be.")
except pylock.PylockSelectError as error:
    sys.exit(re.sub(r" at packages.*", "", f"It does not fit the target: {error}"))
except (pylock.PylockValidationError, tomllib.TOMLDecodeError) as error:
    sys.exit(str(error))
