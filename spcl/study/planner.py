"""The jobs of one data set's cells. Each is named by the settings that it reads, and no others."""

from dataclasses import dataclass, field
from importlib.util import find_spec

from spcl.data.cgn import list_cgn
from spcl.errors import UserError
from spcl.study import costs
from spcl.study.categories import why_not_ood
from spcl.study.cells import TRAINING, Cell
from spcl.study.evaluations import plan_evaluation
from spcl.study.folders import digest_file
from spcl.study.jobs import Job
from spcl.study.methods import MOCO, SIMCLR, SUPCON, SUPERVISED, UNTRAINED, Phase
from spcl.study.settings import KEYS
from spcl.study.supplies import AUGMENTATION_KEYS, Supplies
from spcl.study.tree import Stretch, path_to, plain_recipe

TRAINING_KEYS = (
    *("backbone", "batch_size", "batch_norm_groups", "precision", "lr", "momentum", "weight_decay"),
    *AUGMENTATION_KEYS,
)
CONTRASTIVE_KEYS = ("embedding_size", "temperature")
LEARNER_KEYS = {
    MOCO: (*CONTRASTIVE_KEYS, "key_momentum", "queue_size"),
    SIMCLR: CONTRASTIVE_KEYS,
    SUPCON: CONTRASTIVE_KEYS,
    SUPERVISED: (),
}
PROTOTYPE_KEYS = ("clusters", "num_negative_prototypes", "concentration_alpha")
SHAPE_TERM_EXTRAS = ("prototype_layers", "doubtful_share")
SPCL_EXTRAS = (*SHAPE_TERM_EXTRAS, "fade_share")
# An added learner may read any setting of pretraining, so it is given all but those that rearrange a run.
ADDED_LEARNER_KEYS = tuple(
    key
    for key in KEYS[KEYS.index("backbone") : KEYS.index("probe")]
    if key not in (*SPCL_EXTRAS, "finetune_epochs", "counterfactuals", "interpolation", "crop_mode")
)


@dataclass
class Planner(Supplies):
    _stretches: dict[tuple[str, Stretch, int], Job] = field(default_factory=dict, init=False)
    _checked_kinds: set[str] = field(default_factory=set, init=False)

    def path(self, cell: Cell) -> list[Stretch]:
        return path_to(cell.method, cell.epochs, self.recipes[cell.method])

    def phases(self, cell: Cell) -> list[Phase]:
        return self.path(cell)[-1].phases

    def why_not(self, cell: Cell, name: str) -> str | None:
        """The reason that a cell can have no such result."""
        if name == "prototypes":
            return None if any(phase.shape_prototypes for phase in self.phases(cell)) else "it has no shape prototypes"
        if name != TRAINING and not self.source.labelled:
            return "it has no labels"
        if name == "ami" and not any(phase.prototypes for phase in self.phases(cell)):
            return "it clusters nothing"
        return why_not_ood(self.source.classes) if name == "ood" else None

    def training(self, cell: Cell) -> list[Job]:
        """The cell's stretches, root first."""
        jobs: list[Job] = []
        for stretch in self.path(cell):
            if (key := (cell.method, stretch, cell.seed)) not in self._stretches:
                self._stretches[key] = self._pretrain(cell, stretch, jobs[-1] if jobs else None)
            jobs.append(self._stretches[key])
        return jobs

    def _pretrain(self, cell: Cell, stretch: Stretch, parent: Job | None) -> Job:
        settings, name, phases = self.recipes[cell.method], self.source.name, stretch.phases
        plain = plain_recipe(settings)
        settings = settings if stretch.phase == cell.method else plain
        schedule = {"seed": cell.seed, "budget": stretch.budget, "history": [list(run) for run in stretch.history]}
        if stretch.phase == UNTRAINED:
            return Job("pretrain", f"{name}.{UNTRAINED}.seed{cell.seed}", settings.pick("backbone") | schedule)
        keys = [*TRAINING_KEYS, *LEARNER_KEYS.get(phases[0].learner, ADDED_LEARNER_KEYS), *stretch.schedule_keys]
        extras, needs = ["optimiser"], {"images": self.data.train}
        if any(phase.prototypes for phase in phases):
            keys += PROTOTYPE_KEYS
        if any(phase.prototypes == "photographs" for phase in phases):
            keys += ("image_size", "centre_crop")
        if any(phase.needs_silhouettes for phase in phases):
            needs["masks"] = self.masks
        if any(phase.shape_prototypes for phase in phases):
            extras += SHAPE_TERM_EXTRAS
            needs |= {"doubts": self.doubts} if settings.doubtful_share else {}
        if any(phase.shape_focused and phase.learner != SUPERVISED for phase in phases):
            keys.append("shapeaug_views")
        if kind := phases[-1].counterfactuals:
            self._check_cgn(kind)
            needs["counterfactuals"] = self.counterfactuals(kind)
        if parent and (differing := [key for key in (*keys, *extras) if getattr(plain, key) != getattr(settings, key)]):
            schedule["plain_values"] = plain.pick(*differing)  # a parent's key is no part of its child's
        names = [name for name, _ in stretch.history]
        method = "+".join(names[1:] if len(names) > 1 and stretch.history[0][1] == settings.warmup_epochs else names)
        images, epochs = self.source.pretraining_images, stretch.end - stretch.start
        return Job(
            "pretrain",
            f"{name}.{method}.e{stretch.budget}.seed{cell.seed}.{stretch.start}to{stretch.end}",
            settings.pick(*keys) | settings.pick_changed(*extras) | schedule | _own_code(phases[0].learner),
            needs,
            after={"index": self.data.index, **({"parent": parent} if parent else {})},
            options=settings.pick("device", "gpus", "compile", "checkpoint_seconds"),
            cost=costs.training_cost(settings, phases[-1], images, epochs, stretch.end * ("clusters" in keys)),
        )

    def _check_cgn(self, kind: str) -> None:
        """Here, since other cells might train for days before the job that packs these images starts."""
        if self.settings.counterfactuals and kind not in self._checked_kinds:
            list_cgn(self.settings.counterfactuals, kind, self.source.classes, self.source.pretraining_images)
            self._checked_kinds.add(kind)

    def result(self, cell: Cell, name: str) -> Job:
        """The job behind one of a cell's result files."""
        stretches = list(zip(self.path(cell), self.training(cell), strict=True))
        if name == "prototypes":  # a hybrid's are those of its last epoch that had any
            stretches = [(stretch, job) for stretch, job in stretches if stretch.phases[-1].shape_prototypes]
        encoder = stretches[-1][1]
        if name == TRAINING:
            return encoder
        return plan_evaluation(name, cell.label, encoder, self, self.recipes[cell.method], cell.seed)


def _own_code(learner: str) -> dict[str, str]:
    """An added learner is named by its file's content, so that an edit to it can never meet an old result."""
    if learner in LEARNER_KEYS:
        return {}
    module = find_spec(learner.partition(":")[0])
    if module is None or module.origin is None:
        raise UserError(f"There is no module for the learner {learner}. Check its line in spcl/study/methods.py.")
    return {"learner": learner, "learner_code": digest_file(module.origin)}
