"""Has huggingface_hub take the bundle's repositories from the bundle, and never ask the hub.

Its own settings name one cache, and one offline mode for all repositories. They stay the user's.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

CACHE = os.path.join(os.path.dirname(os.path.realpath(sys.base_prefix)), "models")
URLS = (
    r"/api/(?P<type>model|dataset)s/(?P<repo>.+?)(/(revision|tree)/(?P<revision>[^/]+).*)?$",
    r"/((?P<type>dataset)s/)?(?P<repo>.+?)/resolve/(?P<revision>[^/]+)/",
)


def is_bundled(repo: str, kind: str | None, revision: str | None) -> bool:
    folder = os.path.join(CACHE, f"{kind or 'model'}s--{repo}".replace("/", "--"))
    return any(
        os.path.exists(os.path.join(folder, part, revision or "main"))
        for part in ("refs", "snapshots")
    )


def copy_into(folder: str, found: str) -> str:
    """`found` is a snapshot, CACHE/REPO/snapshots/COMMIT, or a file in one."""
    import shutil

    copy = os.path.join(folder, *os.path.relpath(found, CACHE).split("/")[3:])
    for parent, _, names in os.walk(found) if os.path.isdir(found) else ():
        for name in names:
            copy_into(folder, os.path.join(parent, name))
    if os.path.isfile(found):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        shutil.copyfile(found, copy)
    return copy


def if_bundled(answer: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator: a call about such a repository goes to answer(function, arguments by name)."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        import inspect

        defaults = {key: p.default for key, p in inspect.signature(function).parameters.items()}

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            given = {**defaults, **dict(zip(defaults, args)), **kwargs}
            if is_bundled(given["repo_id"], given.get("repo_type"), given["revision"]):
                return answer(function, given)
            return function(*args, **kwargs)

        return wrapper

    return decorate


@if_bundled
def from_bundle(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    ours = {"cache_dir": CACHE, "local_files_only": True, "force_download": False}
    given.update({key: ours[key] for key in ours if key in given})
    folder = given.pop("local_dir", None)
    return copy_into(folder, function(**given)) if folder else function(**given)


@if_bundled
def without_details(_: object, given: dict[str, Any]) -> Any:
    """transformers 4.57 asks for a model's tags as it loads a large tokenizer, or fails."""
    from huggingface_hub import hf_api, snapshot_download

    commit = os.path.basename(snapshot_download(given["repo_id"], revision=given["revision"]))
    unknown = dict.fromkeys(("private", "downloads", "likes", "tags"))
    return hf_api.ModelInfo(id=given["repo_id"], sha=commit, **unknown)


def guarded(get_session: Callable[[], Any]) -> Callable[[], Any]:
    """Other questions about such a repository get the answer that they would in offline mode."""

    def send(session: Any, request: Any, **options: Any) -> Any:
        from urllib.parse import unquote

        from huggingface_hub import constants, utils

        path = str(request.url).removeprefix(constants.ENDPOINT).partition("?")[0]
        for found in filter(None, (re.match(pattern, path) for pattern in URLS)):
            repo, revision = found["repo"], unquote(found["revision"] or "")
            if request.method in ("GET", "HEAD") and is_bundled(repo, found["type"], revision):
                raise utils.OfflineModeIsEnabled(f"{repo} is in {CACHE}, so the hub is not asked")
        return type(session).send(session, request, **options)

    @functools.wraps(get_session)
    def wrapper() -> Any:
        session = get_session()
        session.send = functools.partial(send, session)
        return session

    return wrapper


# Each is wrapped as its module loads, before another can import it. Older releases lack some.
WRAPPERS: dict[str, dict[str, Callable[..., Any]]] = {
    "huggingface_hub.utils._http": {"get_session": guarded},
    "huggingface_hub.file_download": {
        "hf_hub_download": from_bundle,
        "try_to_load_from_cache": from_bundle,
    },
    "huggingface_hub._snapshot_download": {"snapshot_download": from_bundle},
    "huggingface_hub.hf_api": {
        "HfApi.resolve_revision": from_bundle,
        "resolve_revision": from_bundle,
        "HfApi.model_info": without_details,
        "model_info": without_details,
    },
}


class Finder:
    def find_spec(self, name: str, path: Any, *_: object) -> ModuleSpec | None:
        spec: Any = name in WRAPPERS and PathFinder.find_spec(name, path)
        if not spec:
            return None
        load = spec.loader.exec_module

        def load_and_wrap(module: ModuleType) -> None:
            load(module)
            for dotted, wrap in WRAPPERS[name].items():
                outer, _, inner = dotted.rpartition(".")
                owner = getattr(module, outer, module)
                if hasattr(owner, inner):
                    setattr(owner, inner, wrap(getattr(owner, inner)))

        spec.loader.exec_module = load_and_wrap
        return spec  # type: ignore[no-any-return]


# For its statistics, the client would first look up something else on the hub.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
sys.meta_path.insert(0, Finder())
