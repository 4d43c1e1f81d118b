"""pip, kept from downloading a file twice. Usage: pip_driver.py STORE KEPT COMMAND ARGUMENT...

To resolve, pip downloads whole wheels unless the index serves their metadata, and then drops them.
Here it reads those that the store has, and of a large one only a range. What it downloads all the
same stays in KEPT for its next run. KEPT/SHA256.size tells a wheel's size. pip has options for none
of this, so two of its methods are replaced.
"""

import os
import re
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from pip._internal.cli.main import main
from pip._internal.metadata import (
    FilesystemWheel,
    get_metadata_distribution,
    get_wheel_distribution,
)
from pip._internal.models.wheel import Wheel
from pip._internal.network.download import Downloader
from pip._internal.network.lazy_wheel import LazyZipOverHTTP
from pip._internal.operations.prepare import RequirementPreparer
from pip._internal.utils.misc import hash_file

LARGE_BYTES, RANGE_BYTES = 1 << 23, 1 << 16
METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
STORE, KEPT = map(Path, sys.argv[1:3])
RESOLVING = sys.argv[3] == "install"
download = Downloader.__call__


def name_of(link: Any) -> str:
    """Its content's SHA-256 where the link has that, and else its own."""
    known = link.hash_name == "sha256" and link.hash.isalnum()
    return str(link.hash) if known else sha256(link.url.encode()).hexdigest()


def download_once(self: Any, link: Any, folder: str) -> Any:
    found = STORE / name_of(link)
    if not found.exists() or hash_file(found)[0].hexdigest() != found.name:
        found = KEPT / found.name
    name = Path(link.filename).name
    if not found.exists():
        answer = download(self, link, folder)
        if not RESOLVING:
            with suppress(OSError):  # or else pip copies it there
                os.link(answer[0], Path(sys.argv[sys.argv.index("--dest") + 1], name))
            return answer
        os.rename(answer[0], found)
    Path(folder, name).symlink_to(found)
    return os.path.join(folder, name), ""


def read_metadata(self: Any, requirement: Any) -> Any:
    """None has the file downloaded. Before 25.3, pip does that in any case."""
    link, early_pip = requirement.link, not hasattr(requirement, "set_dist")
    if early_pip or link.is_file or not link.is_wheel or link.hash != name_of(link):
        return None
    package, url, size = Wheel(link.filename).name, link.url_without_fragment, 0
    for folder in STORE, KEPT:
        with suppress(Exception):  # absent or damaged
            return get_wheel_distribution(FilesystemWheel(str(folder / link.hash)), package)
    with suppress(Exception):  # not every server answers HEAD
        head = self._session.head(url, allow_redirects=True)
        head.raise_for_status()
        url, size = head.url, int(head.headers["Content-Length"])
        (KEPT / f"{link.hash}.size").write_text(str(size))
    served = self._fetch_metadata_using_link_data_attr(requirement)
    if served is None and size >= LARGE_BYTES:
        # Nor does each serve ranges.
        with suppress(Exception), LazyZipOverHTTP(url, self._session, RANGE_BYTES) as wheel:
            archive = ZipFile(wheel)
            [name] = filter(METADATA.fullmatch, archive.namelist())
            return get_metadata_distribution(archive.read(name), link.filename, package)
    return served


Downloader.__call__ = download_once
if RESOLVING:
    RequirementPreparer._fetch_metadata_only = read_metadata
sys.exit(main(sys.argv[3:]))
