"""What the model-vs-human benchmark's file names say, and what people answered."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from spcl.datasets.categories import categories
from spcl.datasets.ood import SETS, list_answers
from spcl.errors import UserError
from spcl.files import read_csv

CUE_CONFLICT = "cue-conflict"
BY_FOLDER = ("edge", "silhouette", CUE_CONFLICT)  # the sets whose files lie in a folder for each category
NO_ANSWER = "na"
IMAGENET_FILE = re.compile(r"n\d{8}_\d+|ILSVRC2012[-_]val[-_]\d{8}")

Answers = dict[str, dict[str, dict[str, str]]]  # by set, person and trial


class Stimulus(NamedTuple):
    set: str
    path: str
    condition: str  # empty in a set that has none
    category: str  # of the shape, in a cue conflict
    texture: str  # of a cue conflict
    source: str  # the ImageNet file that it was made from, without its suffix, if its name says

    @property
    def counts(self) -> bool:
        """Whether the set's accuracy covers its condition."""
        return not self.condition or self.condition in SETS[self.set].conditions

    @property
    def trial(self) -> str:
        return trial_of(self.set, PurePosixPath(self.path).name)


def original_stem(stem: str) -> str:
    """A file's name in ImageNet. Hugging Face's copy adds the class, as in n01440764_10026_n01440764."""
    found = re.fullmatch(rf"({IMAGENET_FILE.pattern})_n\d{{8}}", stem)
    return found[1] if found else stem


def is_imagenet_training_image(stem: str) -> bool:
    return stem.startswith("n") and bool(IMAGENET_FILE.fullmatch(original_stem(stem)))


def parse_stimulus(path: str) -> Stimulus:
    """`path` starts with the set's name."""
    name, stem = path.partition("/")[0], PurePosixPath(path).stem
    if name in BY_FOLDER:
        named = re.fullmatch(r"([a-z]+)\d+-([a-z]+)\d+" if name == CUE_CONFLICT else r"([a-z]+)\d+()", stem)
        condition, (category, texture) = "", named.groups() if named else ("", "")
    else:
        condition, category = [*stem.split("_"), *[""] * 4][3:5]
        condition, texture = condition if SETS[name].conditions else "", ""
    if category not in categories() or texture not in (*categories(), ""):
        raise UserError(f"{path} is not named as the benchmark's files are, so its category is unknown. Remove it.")
    source = IMAGENET_FILE.search(stem)
    return Stimulus(name, path, condition, category, texture, source[0].replace("-", "_") if source else "")


def trial_of(set_name: str, file_name: str) -> str:
    """What a person's copy of an image has in common with a model's."""
    fields = file_name.split("_")
    image = "_".join(fields[-2:]) if len(fields) > 1 and fields[-2].startswith("n0") else fields[-1]
    return f"{fields[3]}/{image}" if SETS[set_name].conditions and len(fields) > 3 else image


def read_answers(folder: Path) -> Answers:
    answers: Answers = {}
    for path in list_answers(folder):
        name = path.partition("/")[0]
        person = re.sub(r"_session.*", "", PurePosixPath(path).stem.removeprefix(f"{name}_"))
        answers.setdefault(name, {}).setdefault(person, {}).update(read_trials(name, folder / path))
    return answers


def read_trials(set_name: str, file: Path) -> dict[str, str]:
    rows = read_csv(file)
    if not rows or not {"imagename", "object_response"} <= rows[0].keys():
        raise UserError(f"{file} needs a first row that names imagename and object_response, separated by commas.")
    said = {
        name: row.get("object_response", "").strip().lower()
        for row in rows
        if (name := row.get("imagename", "").strip())
    }
    for name, answer in said.items():
        if answer not in (*categories(), NO_ANSWER):
            raise UserError(f"{file}: the answer to {name} is {answer!r}. It must be a category, or {NO_ANSWER}.")
    return {trial_of(set_name, name): answer for name, answer in said.items()}
