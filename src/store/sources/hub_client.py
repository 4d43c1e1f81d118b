"""Lists a repository of the Hugging Face Hub, or downloads files of it, for hub.c.

The request comes as JSON on standard input. The client finds the token and the mirror by itself.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects

# A gated repository's error is also that of a missing one.
STATUSES = {
    errors.GatedRepoError: 10,
    errors.RepositoryNotFoundError: 11,
    errors.RevisionNotFoundError: 12,
}
DOWNLOADS_AT_ONCE = 4


def listing(request: dict[str, Any]) -> dict[str, Any]:
    repo, kind, patterns = request["repo"], request["type"], request.get("include")
    info = hub.repo_info(repo, repo_type=kind, revision=request["revision"])
    tree = hub.list_repo_tree(repo, repo_type=kind, revision=info.sha, recursive=True)
    files = {entry.path: entry for entry in tree if isinstance(entry, hub.hf_api.RepoFile)}
    paths = sorted(filter_repo_objects(files, allow_patterns=patterns))
    license = info.card_data and info.card_data.get("license")
    return {
        "commit": info.sha,
        "license": license if isinstance(license, str) else "",
        "unmet": [
            p for p in patterns or [] if not any(filter_repo_objects(paths, allow_patterns=p))
        ],
        "files": [
            {"path": file.path, "size": file.size, "sha256": file.lfs and file.lfs.sha256}
            for file in (files[path] for path in paths[: request["limit"]])
        ],
    }


def download(request: dict[str, Any]) -> None:
    def get(path: str) -> None:
        hub.hf_hub_download(
            request["repo"],
            path,
            repo_type=request["type"],
            revision=request["revision"],
            local_dir=request["into"],
        )

    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        list(pool.map(get, request["files"]))


try:
    request = json.load(sys.stdin)
    if "into" in request:
        download(request)
    else:
        json.dump(listing(request), sys.stdout)
except Exception as error:
    text, token = f"{type(error).__name__}: {error}", hub.get_token()
    print(text.replace(token, "***") if token else text, file=sys.stderr)
    sys.exit(next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 1))
