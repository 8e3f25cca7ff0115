"""A cell of a study as a model."""

from dataclasses import replace

from spcl.config.methods import family
from spcl.models.history import HISTORY, read_history
from spcl.models.model import Model
from spcl.models.stored import has_projection, is_bare, read_backbone, read_classifier
from spcl.outputs.cells import TRAINING
from spcl.packs.packed import read_manifest
from spcl.store.trained import TrainedCell


def read_cell(trained: TrainedCell, with_probe: bool = True) -> Model:
    """Its head is the one that it trained, or else that of the model that it started from, or else its probe."""
    folder = trained.weights()
    config, weights = read_backbone(folder)
    history, classifier = read_history(folder), read_classifier(folder)
    is_finetuned = (folder / HISTORY).exists()
    is_untrained_init = not is_bare(config) and not is_finetuned  # the control of a study with `init`
    if is_untrained_init or has_projection(config, history.classes):
        config["ignore_head"] = True
    images = trained.training_images(TRAINING)
    pack = images.folder if images and images.is_whole() else None
    summary = f"took all {len(weights)} tensors of the cell's {config['backbone']} backbone"
    if images and pack is None:
        summary += ". Its packed images are damaged, so only exact copies of them can be marked"
    name = f"{trained.folder.parents[4].name}/{trained.cell.folder.removeprefix('cells/')}"
    model = Model(name, summary, config, weights, history, trained.view, classifier, trained, pack)
    model = replace(model, pixel_range=trained.dataset["source"].get("pixel_range", ()))
    if with_probe and trained.result("linear") is not None and not model.count_logits():
        model = replace(model, classifier=read_classifier(trained.weights("linear")), has_probe=True)
        images = trained.training_images("linear")
    if images is None:
        return model
    manifest = read_manifest(images.folder)
    # Before 0.7.0, a supervised cell that started from `init` did not record its classes.
    trained_its_head = classifier and (not is_finetuned or family(trained.cell.method) == "supervised")
    history = replace(
        history,
        classes=manifest.classes if model.has_probe or trained_its_head else history.classes,
        trained_on=list(dict.fromkeys(history.trained_on + manifest.paths)),
        checksums=history.checksums + (manifest.checksums or []),
    )
    return replace(model, history=history)
