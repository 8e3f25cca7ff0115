"""Tell which of a data set's folders are its splits, from their names and from the classes that they hold."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from spcl.errors import UserError, some, suggest

TRAIN_NAMES = ("train", "training")
VAL_NAMES = ("val", "valid", "validation", "test", "testing")  # in order of preference
# Words that give a longer name its role: training first, then the held-out ones in order of preference.
ROLE_WORDS = (
    "train(ing|val)?|trn|learn(ing)?",
    "val|valid|validation",
    "dev",
    "test(ing)?|tst|eval|evaluation|h[eo]ld ?out",
)
TRAIN = 0
NO_SPLITS = "none"  # the value of split_folders that makes every folder a class
ADVICE = f"Name them as split_folders=TRAIN,HELD_OUT or as TRAIN alone, or set split_folders={NO_SPLITS} for classes."
MOST_SPLITS = 6  # among more folders of loose images, bullet_train/ and test_tube/ are classes

Contents = Mapping[str, Collection[str]]  # each folder's own folders, with '' for images that lie loose in it
Splits = tuple[str | None, str | None]  # the folders to train on and to hold out


class UnclearSplits(UserError):
    """The `advice` is for images=. A test set needs another, since split_folders does not apply to it."""

    def __init__(self, fault: str, advice: str = ADVICE) -> None:
        super().__init__(f"{fault} {advice}")
        self.fault = fault


@lru_cache(maxsize=10_000)
def role_of(name: str) -> int | None:
    """An index into ROLE_WORDS, for names such as training_set, seg_test, TrainData and val2017."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower().replace("train val", "trainval")
    roles = [role for role, word in enumerate(ROLE_WORDS) if re.search(rf"\b({word})(set|data|images)?\b", words)]
    return roles[0] if roles and (roles[0] != TRAIN or len(roles) == 1) else None


def find_splits(folder: Path, contents: Contents, given: Sequence[str]) -> Splits:
    """The training and held-out folders, or two Nones if the folders are classes. `given` is split_folders."""
    if given:
        return _given_splits(folder, contents, given)
    trains = [name for name in contents if name.lower() in TRAIN_NAMES]
    vals = [name for known in VAL_NAMES for name in contents if name.lower() == known]
    if len(trains) > 1:
        raise UnclearSplits(f"{folder} has both {trains[0]}/ and {trains[1]}/.")
    if trains and (vals or set(contents) <= {trains[0], ""}):
        return trains[0], vals[0] if vals else None
    if found := _by_role(contents):
        return found
    if vals:
        raise UnclearSplits(f"{folder} has {vals[0]}/ but no train/.")
    if trains and "" not in contents[trains[0]]:  # a train/ of loose images is a class: railway trains
        others = some([f"{name}/" for name in contents if name and name != trains[0]])
        raise UnclearSplits(f"{folder} has {trains[0]}/ beside {others}, so it could be a split or a class.")
    roles = _roles(contents)
    has_classes = any("" not in contents[name] for name, role in roles.items() if role == TRAIN)
    if TRAIN in roles.values() and any(roles.values()) and (has_classes or len(contents) <= MOST_SPLITS):
        names = some([f"{name}/" for name in roles])
        raise UnclearSplits(f"In {folder}, {names} are named as splits, but do not pair up as two.")
    alike = folders_alike(contents)
    if alike and len(alike) <= 3 and len(contents) <= len(alike) + 1:
        names = some([f"{name}/" for name in alike])
        raise UnclearSplits(f"In {folder}, {names} hold the same classes, so they look like splits.")
    return None, None


def splits_within_classes(folder: Path, contents: Contents) -> dict[str, Splits]:
    """Each class's splits, in the layout <class>/train/, <class>/test/. Empty for any other layout."""
    found = {name: _best_of(inner) for name, inner in contents.items()}
    if 2 * sum(all(splits) for splits in found.values()) <= len(found):
        return {}
    if odd := [f"{name}/" if name else "loose images" for name, (train, _) in found.items() if not train]:
        raise UnclearSplits(
            f"Most folders in {folder} hold splits, but {some(odd)} has none to train on.",
            f"Give it one, or set split_folders={NO_SPLITS} to pool each class's images.",
        )
    return found


def _roles(names: Collection[str]) -> dict[str, int]:
    return {name: role for name in names if (role := role_of(name)) is not None}


def _best_of(names: Collection[str]) -> Splits:
    """The training folder and the most preferred held-out folder. Each is None unless it is unique."""
    roles = _roles(names)
    preferred = min(filter(None, roles.values()), default=None)
    trains, vals = ([name for name in roles if roles[name] == role] for role in (TRAIN, preferred))
    return trains[0] if len(trains) == 1 else None, vals[0] if len(vals) == 1 else None


def folders_alike(contents: Contents) -> list[str]:
    """The folders with the same classes as the one with most classes, or none if that one is alone."""
    fullest = max(contents.values(), key=len)
    alike = [name for name, classes in contents.items() if name and _same_classes(fullest, classes)]
    return alike if len(alike) > 1 else []


def _given_splits(folder: Path, contents: Contents, given: Sequence[str]) -> Splits:
    if tuple(given) == (NO_SPLITS,):
        return None, None
    for name in given:
        if name not in contents:
            hint = suggest(name, filter(None, contents))
            raise UserError(f"split_folders names {name}/, and {folder} has no images under that name. {hint}")
    return given[0], given[1] if len(given) > 1 else None


def _by_role(contents: Contents) -> Splits | None:
    """A folder named for training and one for holding out, which are laid out alike."""
    train, _ = _best_of(contents)
    if train is None:
        return None
    if set(contents[train]) == {""}:
        alike = list(contents) if all(role_of(name) is not None for name in contents) else []
    else:
        alike = [name for name in contents if set(contents[train]) & set(contents[name]) - {""}]
    return found if all(found := _best_of(alike)) else None


def _same_classes(some_classes: Collection[str], others: Collection[str]) -> bool:
    shared = set(some_classes) & set(others) - {""}
    return len(shared) >= 2 and 2 * len(shared) > min(len(some_classes), len(others))
