"""From a result's rows to each image's part in its metrics, which is all that an interval over test images needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isclose

from spcl.config.evaluations import CONFLICT, FUSION_METRICS
from spcl.datasets.ood import GROUPS, SETS
from spcl.datasets.stimuli import CUE_CONFLICT, Stimulus, is_imagenet_training_image
from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.results import Result
from spcl.report.estimates import Measurement, average

Line = Mapping[str, str]
Outcomes = Iterator[tuple[str, bool]]  # each metric that a line counts towards, and whether it is a hit
YES = "True"


def measure(evaluation: str, result: Result, lines: Sequence[Line], numbers: dict[str, int]) -> dict[str, Measurement]:
    """The metrics that `lines` reproduce exactly. `numbers` names the images, and gains those that are new."""
    answers: dict[str, tuple[list[int], list[bool]]] = defaultdict(lambda: ([], []))
    outcomes_of = READERS.get(evaluation, _ranks)
    has_leak = any(name.startswith(UNLEAKED) for name in result["metrics"])
    for line in lines:
        image = numbers.setdefault(f"{line.get('set', '')}/{line.get('path', len(numbers))}", len(numbers))
        prefixes = ("", UNLEAKED) if has_leak and line.get("leaked", YES) != YES else ("",)
        for metric, is_hit in outcomes_of(line, result):
            for prefix in prefixes:
                images, hits = answers[prefix + metric]
                images.append(image)
                hits.append(is_hit)
    found = {metric: Measurement.of_answers(*each) for metric, each in answers.items()}
    found |= _derived(evaluation, found)
    stored = {name: value for name, value in result["metrics"].items() if value is not None and name in found}
    return {name: found[name] for name, value in stored.items() if isclose(found[name].value, value, abs_tol=1e-6)}


def _derived(evaluation: str, found: Mapping[str, Measurement]) -> dict[str, Measurement]:
    derived = {}
    if evaluation == "fusion":
        for prefix in (each for each in ("", UNLEAKED) if f"{each}top1" in found):
            derived[f"{prefix}gain"] = found[f"{prefix}top1"] - found[f"{prefix}top1_photograph"]
    if evaluation == "ood":
        groups = {f"top1_{group}": [name for name in SETS if SETS[name].group == group] for group in GROUPS}
        for metric, names in (groups | {"top1": list(SETS)}).items():
            if sets := [found[f"top1_{name}"] for name in names if f"top1_{name}" in found]:
                derived[metric] = derived[f"{metric}_partial"] = average(sets)
    return derived


def _ranks(line: Line, result: Result, suffix: str = "") -> Outcomes:
    if line.get("rank", "").isdecimal():
        for top in (1, 5):
            yield f"top{top}{suffix}", int(line["rank"]) <= top


def _conflict(answer: str, shape: str, texture: str, suffix: str = "") -> Outcomes:
    if shape != texture:
        yield f"conflict_by_shape{suffix}", answer == shape
        yield f"conflict_by_texture{suffix}", answer == texture
        if answer in (shape, texture):
            yield f"shape_bias{suffix}", answer == shape


def _style(line: Line, result: Result) -> Outcomes:
    yield from _ranks(line, result)
    yield from _ranks(line, result, f"_{line['style']}")


def _cues(line: Line, result: Result) -> Outcomes:
    if line["cue"] == CONFLICT:
        return _conflict(line["prediction"], line["label"], line["texture"])
    return _ranks(line, result, f"_{line['cue']}")


def _fusion(line: Line, result: Result) -> Outcomes:
    yield FUSION_METRICS[line["given"]], line["rank"] == "1"


def _test(line: Line, result: Result) -> Outcomes:
    return _ranks(line, result, f"_{line['set']}")


def _dial(line: Line, result: Result) -> Outcomes:
    kind = result["details"]["dial"]
    suffix = f"_{kind}_{float(line[kind]):g}"
    if line.get("rank") or line.get("expected_loss"):
        return _ranks(line, result, suffix)
    return _conflict(line["prediction"], line["label"], line.get("texture", ""), suffix)


def _ood(line: Line, result: Result) -> Outcomes:
    stimulus, known = Stimulus(*(line[name] for name in Stimulus._fields)), result["details"]["categories"]
    is_right, is_seen = line["answer"] == stimulus.category, line["seen"] == YES
    if line["scored"] == YES:
        yield f"top1_{stimulus.set}", is_right
        for suffix in (
            ("", f"_{stimulus.category}") if stimulus.set == CUE_CONFLICT and stimulus.texture in known else ()
        ):
            yield from _conflict(line["answer"], stimulus.category, stimulus.texture, suffix)
    if stimulus.condition and stimulus.category in known and not is_seen:
        yield f"top1_{stimulus.set}_{stimulus.condition}", is_right
    if line["true_class"] and stimulus.counts:
        is_right = line["best_class"] == line["true_class"]
        saw_imagenet = result["details"].get("saw_imagenet", False) is not False
        has_leaked = is_seen or (saw_imagenet and is_imagenet_training_image(stimulus.source))
        yield "class_top1", is_right
        yield "class_top1_seen" if has_leaked else f"{UNLEAKED}class_top1", is_right


READERS: dict[str, Callable[[Line, Result], Outcomes]] = {
    "style": _style,
    "cues": _cues,
    "fusion": _fusion,
    "test": _test,
    "dial": _dial,
    "ood": _ood,
}
