"""The one way in which a study's own training can meet a test beforehand."""

from collections.abc import Mapping
from typing import Any

from spcl.study.methods import phases_of

COMPOSITES = "it was trained on composites made as the cue-conflict and swapped-background images are"


def trains_on_our_composites(method: str, recipe: Mapping[str, Any]) -> bool:
    return any(phase.counterfactuals for phase in phases_of(method)) and not recipe.get("counterfactuals")
