"""Which upload of a model on the Hugging Face hub was read, as REPOSITORY@COMMIT."""

from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 3


def cached_revision(repository: str | None) -> str | None:
    """That of a model which has just been loaded. None for a folder, or a name that is pinned to a revision."""
    from huggingface_hub import try_to_load_from_cache

    if not repository or "@" in repository or Path(repository).exists():
        return None
    files = (try_to_load_from_cache(repository, name) for name in ("model.safetensors", "config.json"))
    return next((f"{repository}@{Path(file).parent.name}" for file in files if isinstance(file, str)), None)


def is_superseded(revision: str) -> bool:
    """False if the hub cannot be reached, since the cached model is then all that there is."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    repository, _, commit = revision.partition("@")
    with suppress(Exception):  # the hub's own errors and its HTTP client's share no base
        latest = get_hf_file_metadata(hf_hub_url(repository, "config.json"), timeout=PATIENCE_SECONDS).commit_hash
        return latest not in (None, commit)
    return False
