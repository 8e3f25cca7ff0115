"""Which classifier gave a score, from what its stored result records."""

from collections.abc import Iterable
from typing import Any

from spcl.outputs.results import Result

OWN_HEAD, TRAINED_HEAD = "own head", "trained head"
PROBES = {"logistic": "logistic probe", "sgd": "SGD probe", "head": TRAINED_HEAD}  # by the setting `probe`
FIXED = {"knn": "nearest neighbours", "fusion": PROBES["logistic"], "ami": "clusters", "prototypes": "clusters"}


def settings_of(results: Iterable[Result], stage: str) -> list[dict[str, Any]]:
    """Of each job of that stage which ran to make `results`."""
    return [job["settings"] for result in results for job in result["provenance"]["jobs"] if job["stage"] == stage]


def answered_by(evaluation: str, result: Result, metric: str) -> str:
    details = result["details"]
    probe = next((PROBES[each["probe"]] for each in settings_of([result], "evaluate_linear")), None)
    own_head = "stored probe" if details.get("has_probe") else OWN_HEAD
    if evaluation == "test":
        is_own = details["sets"][metric.removeprefix("unleaked_").partition("_")[2]]["head"] != "the linear probe"
        return own_head if is_own or not probe else probe
    if evaluation == "dial":
        is_on_benchmark = "benchmark" in details["shape_on"] and "expected_loss" not in metric
        return "nearest training image" if "nearest" in details["accuracy_on"] and not is_on_benchmark else own_head
    return FIXED.get(evaluation) or probe or (own_head if evaluation == "ood" else evaluation)


def is_probe(classifier: str) -> bool:
    return "probe" in classifier


def in_words(classifier: str) -> str:
    return f"its {classifier}" if classifier.endswith("head") else f"the {classifier}"


def who_answers(scores: Iterable[tuple[str, str, str]]) -> str:
    """A sentence on the classifiers behind `scores`, each of which is a classifier, a model and a score's title."""
    models: dict[str, dict[str, None]] = {}
    titles: dict[str, dict[str, None]] = {}
    for classifier, model, title in scores:
        models.setdefault(classifier, {})[model] = titles.setdefault(classifier, {})[title] = None
    parts = []
    for classifier in models:
        part = in_words(classifier)
        for names, word in ((models, "for"), (titles, "in")):
            if any(other.keys() - names[classifier].keys() for other in names.values()):
                part += f" {word} {', '.join(names[classifier])}"
        parts.append(part)
    return f"Answered by {'; by '.join(parts)}." if parts else ""
