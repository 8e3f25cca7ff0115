"""Download files so that a cut connection loses nothing and a wrong byte is never kept."""

import logging
import shutil
import tarfile
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from spcl.digests import digest_file
from spcl.errors import UserError, first_line
from spcl.progress import progress

STALL_SECONDS = 30
PAUSE_SECONDS = 2.0
FRUITLESS_ATTEMPTS = 3
CHUNK_BYTES = 2**16
log = logging.getLogger(__name__)


def obtain(target: Path, about: Mapping[str, Any], local: Path | None) -> None:
    """Put a file of downloads.yaml at `target`, or unpack it beside `target`. `local` replaces the download."""
    checksum = about.get("checksum", "")
    if local:
        if not local.is_file():
            raise UserError(f"{local} does not exist.")
        source = _verified(local, checksum, target.name)
    elif "hub" in about:
        source = _verified(_from_hub(about["hub"], target.name, about["revision"]), checksum, target.name)
    else:
        source = download(about["url"], target, checksum)
    if about.get("unpack"):
        unpack(source, target.parent)
        target.unlink(missing_ok=True)
    elif source != target:
        shutil.copyfile(source, target)


def download(url: str, target: Path, checksum: str) -> Path:
    """Fetch `url`, going on from whatever part of `target` an earlier attempt left."""
    if not checksum:  # none is published, so the code that reads the files must check them
        _transfer(url, target)
        return target
    if target.exists() and _matches(target, checksum):
        return target
    for _ in range(2):  # the second time from the start, in case the part that we had was at fault
        _transfer(url, target)
        if _matches(target, checksum):
            return target
        target.unlink()
    raise UserError(f"{url} twice gave a file whose checksum is not {checksum}.")


def unpack(archive: Path, folder: Path) -> None:
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"Cannot unpack {archive} safely: {error}. Delete or replace it.") from error


def _transfer(url: str, target: Path) -> None:
    target.touch()
    furthest, failures = target.stat().st_size, 0
    while True:
        try:
            return _append(url, target)
        except requests.RequestException as error:
            size = target.stat().st_size
            failures = 0 if size > furthest else failures + 1
            furthest = max(furthest, size)
            if failures == FRUITLESS_ATTEMPTS:
                kept = " Run again to go on from where it stopped." if size else ""
                raise UserError(f"Cannot download {url} ({_cause(error)}).{kept}") from error
            log.warning("%s: %s after %d bytes. Trying again.", target.name, _cause(error), size)
            time.sleep(PAUSE_SECONDS * failures)


def _append(url: str, target: Path) -> None:
    headers = {"Accept-Encoding": "identity"}  # ranges count the bytes as they are sent
    if size := target.stat().st_size:
        headers["Range"] = f"bytes={size}-"
    with requests.get(url, headers=headers, stream=True, timeout=STALL_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left to send
        response.raise_for_status()
        chunks = -(-int(response.headers.get("Content-Length", 0)) // CHUNK_BYTES)
        with target.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            for chunk in progress(response.iter_content(CHUNK_BYTES), f"Downloading {target.name}", chunks):
                file.write(chunk)


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    return "the connection failed, broke or stalled"


def _from_hub(repository: str, name: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and only weights need it

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's own errors, its HTTP client's and the disk's share no base
        reason = first_line(error)
        raise UserError(f"Cannot get {name} from {repository} on the Hugging Face Hub ({reason}).") from error


def _matches(path: Path, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    return digest_file(path, algorithm) == expected


def _verified(path: Path, checksum: str, name: str) -> Path:
    if not _matches(path, checksum):
        raise UserError(f"{path} is damaged, or is not the published {name}: its checksum should be {checksum}.")
    return path
