"""Pins a pyproject.toml, uv.lock or pylock.toml for the nodes, as lines of a requirements file.

uv turns the first two into a pylock.toml (PEP 751), and `packaging` chooses from that. The job
comes as JSON on standard input: see project.c. The answer has "lines", or the parts of an error.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import ssl
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, url2pathname, urlopen

import tomllib
from packaging import pylock, tags
from packaging.markers import default_environment
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pip._internal.models.index import PyPI

NEWEST_GLIBC = 99
UV_GLIBCS = (17, 28, *range(31, 41))  # the manylinux platforms that uv has a name for
# Like pip's, uv's settings choose where files come from, never what is installed.
UV_KEPT = re.compile("UV_(.*INDEX.*|FIND_LINKS|INSECURE_HOST|KEYRING_PROVIDER|HTTP_.*|CONFIG_FILE)")

Toml = dict[str, Any]


class RefusalError(Exception):
    """Its arguments are what failed, why, and what to do."""


def name_in(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


@dataclass
class Job:
    file: str  # from the working folder, which is the manifest's
    work: str
    python: str
    version: str
    glibc: int
    cpu: str
    extras: list[str]
    groups: list[str]
    requirements: list[str]  # the manifest's other lines
    recipes: list[str]  # those of them that give way to a version of the project's
    constraints: list[str]
    places: list[dict[str, str]]  # where each of those was written
    options: list[str]  # the manifest's indexes, and the like
    stubs: list[str]  # "NAME @ URL", for each package that no index is to supply
    earlier: list[dict[str, str]]  # the pins to keep where they fit

    def option(self, name: str) -> list[str]:
        """The values that the manifest gives one of pip's options."""
        lines = map(shlex.split, self.options)
        return [os.path.expandvars(words[-1]) for words in lines if words[0] == f"--{name}"]

    def is_stub(self, name: str) -> bool:
        return name in map(name_in, self.stubs)

    def others(self, versioned: Collection[str]) -> list[str]:
        return [r for r in self.requirements if not (r in self.recipes and name_in(r) in versioned)]

    def must_build(self, name: str) -> bool:
        names = ",".join(self.option("no-binary")).split(",")
        return ":all:" in names or name in map(name_in, names)

    def write(self, name: str, lines: list[str]) -> str:
        path = Path(self.work, name)
        path.touch(0o600)
        path.write_text("".join(line + "\n" for line in lines))
        return str(path)


@dataclass
class Pin:
    package: pylock.Package
    source: Any  # one of its files, its folder or its repository
    base: Path  # where relative paths start


def load_toml(path: Path) -> Toml:
    try:
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise RefusalError(f"{path} is not UTF-8, as TOML must be", "", "save it so") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise RefusalError(f"cannot read {path}", str(error), "") from error


def uv_environment(job: Job, settings: Toml) -> dict[str, str]:
    """uv reads no pip.conf. The manifest outranks uv's own settings, and those outrank pip's."""
    env = {k: v for k, v in os.environ.items() if UV_KEPT.fullmatch(k) or not k.startswith("UV_")}

    def both(name: str) -> list[str]:
        return job.option(name) + env.get("PIP_" + name.upper().replace("-", "_"), "").split()

    own_index = "index-url" in settings or any(i.get("default") for i in settings.get("index", []))
    if job.option("index-url"):
        env["UV_DEFAULT_INDEX"] = job.option("index-url")[0]
    extra = [] if "UV_EXTRA_INDEX_URL" in env else both("extra-index-url")
    from_pip = {
        "UV_INDEX_URL": "" if own_index else env.get("PIP_INDEX_URL"),
        "UV_EXTRA_INDEX_URL": " ".join(extra),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra else "",
        "UV_FIND_LINKS": ",".join(
            link for link in both("find-links") if "://" in link or Path(link).exists()
        ),
        "UV_INSECURE_HOST": " ".join(both("trusted-host")),
        "UV_HTTP_TIMEOUT": env.get("PIP_TIMEOUT", env.get("PIP_DEFAULT_TIMEOUT", "")).split(".")[0],
        "UV_PRERELEASE": "allow" if job.option("pre") else "",
        "SSL_CLIENT_CERT": env.get("PIP_CLIENT_CERT"),
    }
    always = {
        "SSL_CERT_FILE": env.get("PIP_CERT"),
        "HTTP_PROXY": env.get("PIP_PROXY"),
        "HTTPS_PROXY": env.get("PIP_PROXY"),
        "UV_SYSTEM_CERTS": "1",
        "UV_CACHE_DIR": f"{job.work}/cache",
        "UV_PYTHON": job.python,
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_WRAP": "1",
    }
    return {k: v for k, v in from_pip.items() if v} | env | {k: v for k, v in always.items() if v}


def run_uv(job: Job, settings: Toml, *args: str) -> Toml:
    result = subprocess.run(
        [Path(sys.executable).with_name("uv"), *args, "--format=pylock.toml", "--color=never"],
        env=uv_environment(job, settings),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        said = re.sub("warning: Requirements file .*", "", result.stderr).strip()
        raise RefusalError(f"uv failed with status {result.returncode}:", said, "")
    return tomllib.loads(result.stdout)


@cache
def wheel_tags(python: str, cpu: str, glibc: int) -> list[tags.Tag]:
    legacy = {17: ["manylinux2014"], 12: ["manylinux2010"], 5: ["manylinux1"]}
    names = [n for m in range(glibc, 4, -1) for n in (f"manylinux_2_{m}", *legacy.get(m, []))]
    platforms = [f"{name}_{cpu}" for name in (*names, "linux")]
    version = 3, int(python.split(".")[1])
    abi = f"cp3{version[1]}"
    return [
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, abi, platforms),
    ]


def read_pylock(data: Toml, made_by_uv: bool) -> pylock.Pylock:
    # uv has no hash for a file in a folder, nor for one on an index that gives none.
    for package in data.get("packages", []) if made_by_uv else []:
        for file in (*package.get("wheels", []), package.get("sdist"), package.get("archive")):
            if file and not file.get("hashes"):
                file["hashes"] = {"unknown": ""}
    return pylock.Pylock.from_dict(data)


def choose(job: Job, lock: pylock.Pylock, package: pylock.Package, glibc: int) -> Any:
    """The package's file for that glibc, or None if its marker leaves it out."""
    environment = default_environment()
    environment["python_full_version"] = environment["implementation_version"] = job.version
    environment["python_version"] = job.version.rpartition(".")[0]
    chosen = replace(lock, packages=[package]).select(
        environment=environment,
        tags=wheel_tags(job.version, job.cpu, glibc),
        extras=job.extras,
        dependency_groups=[*(lock.default_groups or []), *job.groups],
        prefer_sdist_predicate=job.must_build,
    )
    return next((source for _, source in chosen), None)


def select(job: Job, lock: pylock.Pylock, base: Path, exact: bool) -> list[Pin]:
    """With `exact`, a source package does not stand in for wheels that need a newer glibc."""
    pins, misfits = [], []
    for package in lock.packages:
        name = f"{package.name} {package.version}"
        try:
            source = choose(job, lock, package, job.glibc)
        except pylock.PylockSelectError as error:
            if "No wheel found" not in str(error):
                raise RefusalError(
                    f"{job.file} does not fit the target",
                    re.sub(r" at packages.*", "", str(error)),
                    'check "python.version", or lock the project for Linux and this Python',
                ) from error
            if not job.is_stub(package.name):
                files = ", ".join(wheel.filename for wheel in (package.wheels or [])[:2])
                misfits.append(f"{name} has no wheel that fits, only such as {files}.")
                continue
            source = package.wheels[0] if package.wheels else None
        if exact and isinstance(source, pylock.PackageSdist) and not job.is_stub(package.name):
            newer = choose(job, lock, package, NEWEST_GLIBC)
            if newer is not source:
                misfits.append(f"{name} needs a newer glibc: its wheel is {newer.filename}.")
        if source:
            pins.append(Pin(package, source, base))
    if misfits:
        raise RefusalError(
            f"{job.file} has packages that cannot run on Python {job.version} and glibc "
            f"2.{job.glibc}",
            "\n".join(misfits),
            'raise "target.glibc" if the nodes have a newer one, or lock other versions; to build '
            'one from its source, add "--no-binary NAME" to "python.requirements"',
        )
    return pins


def earlier_pylock(job: Job) -> list[str]:
    """uv prefers the versions and commits that its output file has already."""
    lines = ['lock-version = "1.0"', 'created-by = "fabuild"']
    for pin in job.earlier:
        quoted = {key: json.dumps(value) for key, value in pin.items()}
        lines += ["[[packages]]", f"name = {quoted['name']}", f"version = {quoted['version']}"]
        if pin["commit"]:
            lines += ["[packages.vcs]", 'type = "git"', f"url = {quoted['git']}"]
            lines += [f"commit-id = {quoted['commit']}"]
            lines += [f"requested-revision = {quoted['ref']}"] if pin["ref"] else []
    return lines if job.earlier else [*lines, "packages = []"]


def resolve(job: Job, settings: Toml, lines: list[str], limits: list[str], *args: str) -> list[Pin]:
    """As pip's --prefer-binary does, takes an older wheel before a newer source package."""
    glibc = max(known for known in UV_GLIBCS if known <= job.glibc)
    options = [line for line in job.options if re.match("--(no-index|(no|only)-binary)", line)]
    if os.environ.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on"):
        options.append("--no-index")

    def attempt(wheels_only: list[str]) -> list[Pin]:
        data = run_uv(
            job, settings, "pip", "compile", *args,
            job.write("requirements.txt", options + lines),
            "--constraints", job.write("constraints.txt", limits),
            "--overrides", job.write("overrides.txt", job.stubs),
            "--output-file", job.write("pylock.toml", earlier_pylock(job)),
            "--python-platform", f"{job.cpu}-manylinux_2_{glibc}",
            "--no-build-isolation", *(f"--only-binary={name}" for name in wheels_only),
        )  # fmt: skip
        return select(job, read_pylock(data, made_by_uv=True), Path(job.work), exact=False)

    wheels_only: list[str] = []
    tried: set[str] = set()
    pins = attempt(wheels_only)
    while sources := sorted(
        {pin.package.name for pin in pins if isinstance(pin.source, pylock.PackageSdist)} - tried
    ):
        tried.add(sources[0])
        with suppress(RefusalError):
            if not job.must_build(sources[0]):
                pins = attempt([*wheels_only, sources[0]])
                wheels_only.append(sources[0])
    return pins


def stated_lines(job: Job, project: Toml) -> Iterator[dict[str, str]]:
    """The requirements that the job chooses from a pyproject.toml, each with its place."""
    table = project.get("project", {})
    texts = list(table.get("dependencies", []))
    for chosen, lists in (
        (job.extras, table.get("optional-dependencies", {})),
        (job.groups, project.get("dependency-groups", {})),
    ):
        texts += [t for name in lists if canonicalize_name(name) in chosen for t in lists[name]]
    texts += project.get("tool", {}).get("uv", {}).get("constraint-dependencies", [])
    lines = Path(job.file).read_text("utf-8-sig").splitlines()
    for text in (text for text in texts if isinstance(text, str)):
        quoted = re.compile(f"[\"']{re.escape(text)}[\"']")
        number = next((f":{n}" for n, line in enumerate(lines, 1) if quoted.search(line)), "")
        yield {"name": name_in(text), "text": text, "where": job.file + number}


def check_choices(job: Job, extras: Any, groups: Any) -> None:
    for key, chosen, offered in (("extras", job.extras, extras), ("groups", job.groups, groups)):
        names = sorted(map(canonicalize_name, offered or []))
        if unknown := [name for name in chosen if name not in names]:
            raise RefusalError(
                f'{job.file} has no "{unknown[0]}" among its {key} (python.{key})',
                f"It has: {', '.join(names)}." if names else "It has none.",
                "",
            )


def check_project(job: Job, project: Toml, stated: list[dict[str, str]]) -> None:
    table = project.get("project", {})
    refused = []
    for line in stated:
        try:
            Requirement(line["text"])
        except InvalidRequirement:
            refused.append(f'"{line["text"]}" is not a requirement ({line["where"]})')
    if refused:
        raise RefusalError(f"lines of {job.file} are refused:", "\n".join(refused), "")
    if job.version not in SpecifierSet(str(table.get("requires-python", ""))):
        raise RefusalError(
            f"{job.file} requires Python {table['requires-python']}, not {job.version}",
            "",
            'change "python.version"',
        )
    if table and "optional-dependencies" not in table.get("dynamic", []):
        check_choices(job, table.get("optional-dependencies"), project.get("dependency-groups"))


def pin_pyproject(job: Job) -> list[Pin]:
    file = Path(job.file)
    project = load_toml(file)
    stated = list(stated_lines(job, project))
    check_project(job, project, stated)
    job.places += stated
    settings = project.get("tool", {}).get("uv", {})
    # As for `uv sync`, a project that says how it is built is installed too.
    packaged = settings.get("package", "build-system" in project)
    lines = job.others([line["name"] for line in stated if re.search("[=<>@]", line["text"])])
    lines += [file.resolve().parent.as_uri()] if packaged else []
    # fabuild's limits on torch are for the builds on the indexes that the manifest knows.
    own_torch = "torch" in settings.get("sources", {})
    given = {place["text"] for place in job.places}
    limits = [c for c in job.constraints if c in given or not (own_torch and c.startswith("torch"))]
    return resolve(
        job, settings, lines, limits, job.file, f"--project={file.parent}",
        *(f"--extra={name}" for name in job.extras),
        *(f"--group={file}:{name}" for name in job.groups),
    )  # fmt: skip


def pin_lock(job: Job) -> list[Pin]:
    file = Path(job.file)
    data = load_toml(file)
    if file.name == "uv.lock":
        load_toml(file.with_name("pyproject.toml"))
        data = run_uv(
            job, {}, "export", "--frozen", "--no-default-groups", f"--project={file.parent}",
            *(f"--extra={name}" for name in job.extras),
            *(f"--group={name}" for name in job.groups),
        )  # fmt: skip
    else:
        check_choices(job, data.get("extras"), data.get("dependency-groups"))
    pins = select(job, read_pylock(data, file.name == "uv.lock"), file.parent, exact=True)
    lines = job.others([pin.package.name for pin in pins])
    if not lines:
        return pins
    locked = {p.package.name: pin_line(job, p) for p in pins}
    job.places += [{"name": n, "text": text, "where": job.file} for n, text in locked.items()]
    limits = job.constraints + [text for name, text in locked.items() if not job.is_stub(name)]
    added = resolve(job, {}, lines, limits, f"--project={file.parent}")
    return pins + [pin for pin in added if pin.package.name not in locked]


@cache
def is_reachable(server: str) -> bool:
    try:
        urlopen(Request(server, method="HEAD"), timeout=15).close()
    except OSError as error:
        return isinstance(error, HTTPError) or isinstance(error.args[0], ssl.SSLError)
    return True


def location(pin: Pin) -> str | None:
    """None leaves it to pip's indexes, so that the site's mirror serves a lock from elsewhere."""
    source = pin.source
    path = (pin.base / source.path).resolve() if source.path else None
    url = getattr(source, "url", None) or (path.as_uri() if path else "")
    if isinstance(source, (pylock.PackageWheel, pylock.PackageSdist)):
        parts = urlsplit(url)
        if parts.scheme == "file":
            return url if Path(url2pathname(parts.path)).exists() else None
        on_pypi = parts.hostname == PyPI.file_storage_domain
        if on_pypi or pin.package.index == PyPI.simple_url:
            return None
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return url if "sha256" not in source.hashes or is_reachable(server) else None
    if isinstance(source, pylock.PackageDirectory):
        return (pin.base / source.path / (source.subdirectory or "")).resolve().as_uri()
    if isinstance(source, pylock.PackageVcs):
        url = f"{source.type}+{url}@{source.commit_id}"
    return url + (f"#subdirectory={quote(source.subdirectory)}" if source.subdirectory else "")


def pin_line(job: Job, pin: Pin) -> str:
    name, version = pin.package.name, pin.package.version
    if job.is_stub(name):
        return f"{name}=={version}" if version else name
    url = location(pin)
    return f"{name} @ {url}" if url else f"{name}=={version}"


def answer(job: Job) -> Iterator[Mapping[str, str | None]]:
    pins = (pin_pyproject if Path(job.file).name == "pyproject.toml" else pin_lock)(job)
    # uv leaves the passwords out of its URLs, and pip takes them from an index on the same server.
    beside = Path(job.file).with_name("pyproject.toml")
    settings = load_toml(beside).get("tool", {}).get("uv", {}) if beside.exists() else {}
    for index in settings.get("index", []):
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
        login = [quote(os.environ.get(f"{prefix}_{k}", ""), "") for k in ("USERNAME", "PASSWORD")]
        url = index["url"].replace("://", f"://{':'.join(login)}@") if any(login) else index["url"]
        if "@" in url:
            yield {"text": f"--extra-index-url {url}", "where": job.file}
    for pin in pins:
        name, source = pin.package.name, pin.source
        line = {"text": pin_line(job, pin), "where": f"{job.file}: {name}"}
        if job.is_stub(name):
            asked = [place for place in job.places if place["name"] == name]
            yield asked[0] if asked else line
            continue
        files = pin.package.wheels if isinstance(source, pylock.PackageWheel) else None
        for file in files or [source]:
            if digest := getattr(file, "hashes", {}).get("sha256"):
                line["text"] += f" --hash=sha256:{digest}"
        if isinstance(source, pylock.PackageSdist):
            line["text"] += f" --no-binary {name}"
        yield {**line, "ref": getattr(source, "requested_revision", None)}


def blame(job: Job, said: str) -> str:
    """The user's lines whose packages uv's account of a conflict speaks of."""
    words = set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", said)) if "No solution" in said else ()
    lines = [f"\n  {p['text']} ({p['where']})" for p in job.places if p["name"] in words]
    return "\nThese lines cannot be met:" + "".join(lines) if lines else ""


def shorten(text: str) -> str:
    return text if len(text) < 1400 else f"{text[:700]}\n...\n{text[-700:]}"


def main() -> dict[str, Any]:
    job = Job(**json.load(sys.stdin))
    try:
        return {"lines": list(answer(job))}
    except RefusalError as error:
        what, why, hint = error.args
        return {"what": what, "why": shorten(why) + blame(job, why), "hint": hint}
    except (pylock.PylockValidationError, InvalidSpecifier) as error:
        return {"what": f"{job.file} is not valid", "why": str(error), "hint": ""}


json.dump(main(), sys.stdout)
