"""A model's own head answers, under the right names, in `evaluate`, `finetune` and `export`."""

import argparse
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import tiny
import torch
import torchvision
from miniatures import write_photos
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from studies import read_rows, run_here, spcl
from timm.models._hub import save_for_hf
from torch import nn
from torchvision import transforms

from spcl import api
from spcl.augment.views import MEAN, STD, normalise
from spcl.config.init import LoadOptions, ModelDescription
from spcl.datasets.categories import wnids
from spcl.errors import UserError
from spcl.models.checkpoints import save_checkpoint
from spcl.models.reading import read_model
from spcl.models.sources.exports import write_export
from spcl.models.stored import load_pretrained, read_backbone, read_classifier
from spcl.plan.init import describe_model, describe_models

pytestmark = pytest.mark.usefixtures("working_folder")
MACHINE = ("device=cpu", "threads=1")
QUICK = ("image_size=32", "epochs=1", "gram_features=untrained", "silhouettes=grabcut", *MACHINE)
NAMES = ["wolf", "ant", "moth"]
VIEW = transforms.Compose(
    [transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)
VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32}


def describe(argument, **keys):
    return describe_model(str(argument), keys, Path("store"), remember=False)


def outputs_of(argument, images, **options):
    """`images` are in [0, 1]."""
    return read_model(str(argument), LoadOptions(**options))[0].build().outputs(normalise(images.clone()))


def resnet(logits, trained=True):
    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=logits).eval()
    if trained:
        nn.init.normal_(network.fc.weight, std=0.3)
    return network


def save_for_transformers(network, folder):
    import transformers

    network.eval().save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return f"hf:{folder}"


def noise(random):
    return Image.fromarray(random.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((36, 36), Image.BICUBIC)


def answers(network, names, images):
    """By plain torch."""
    with torch.no_grad():
        logits = network(torch.stack([VIEW(image) for image in images]))
    return [names[each] for each in ((logits[:, 0] > 0).long() if logits.shape[1] == 1 else logits.argmax(dim=1))]


def top1_of_file(file, logits):
    """With the names that the file itself has."""
    with safe_open(file, "pt") as opened:
        names = json.loads(opened.metadata()["spcl_export"])["classes"]
    network = tiny.classifier(logits)
    network.load_state_dict(load_file(file))
    return top1(network, names)


def top1(network, names):
    files = sorted(Path("mine").glob("*/*.png"))
    said = answers(network, names, map(Image.open, files))
    return 100 * np.mean([name == file.parent.name for name, file in zip(said, files, strict=True)])


def assert_scores(expected, out, printed):
    """`expected` has each model's top-1, as the terminal and metrics.csv must give it."""
    written = {row["method"]: row["value"] for row in read_rows(f"{out}/metrics.csv") if row["metric"] == "top1_mine"}
    for name, value in expected.items():
        assert float(written[name]) == pytest.approx(value, abs=1e-3)
        assert re.search(rf"(?m)^{re.escape(name)}: .*\b{value:.1f}\b", printed), printed


@pytest.mark.parametrize(("logits", "form"), [(1, "given"), (2, "class_to_idx"), (7, "id2label"), (1000, "classes")])
def test_every_accuracy_is_what_plain_torch_gets_from_the_file_that_it_describes(logits, form):
    random, network = np.random.default_rng(logits), tiny.classifier(logits)
    names = [f"kind{number}" for number in random.permutation(max(2, logits))]
    names = names if names != sorted(names) else names[::-1]
    images = [noise(random) for _ in range(23)]
    with torch.no_grad():  # so that its answers vary
        network.fc.bias -= network(torch.stack([VIEW(image) for image in images])).mean(dim=0)
    labels = answers(network, names, images)
    labels[:6] = random.permutation(labels)[:6]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path("mine", label).mkdir(parents=True, exist_ok=True)
        image.save(Path("mine", label, f"{number}.png"))
    write_photos(Path("loose"), classes=["any"], train=12, val=0)
    shuffled = [(int(index), names[index]) for index in random.permutation(len(names))]
    beside = {
        "class_to_idx": {"class_to_idx": {name: index for index, name in shuffled}},
        "id2label": {"config": {"id2label": {str(index): name for index, name in shuffled}}},
        "classes": {"args": argparse.Namespace(classes=names)},
    }
    torch.save({"model": network.state_dict(), **beside.get(form, {})}, "best.pt")
    given = [f"classes={','.join(names)}"] if form == "given" else []
    before = top1(network, names)
    assert 70 < before < 100

    printed = spcl("evaluate", "best.pt", "test=mine", "image_size=32", *given, *MACHINE, "--out", "scored")
    assert_scores({"best.pt": before}, "scored", printed)
    training = ("images=loose", "test=mine", "evaluations=test", "blend=1", *given, *QUICK)
    printed = spcl("finetune", "best.pt", *training, "--out", "tuned")
    after = top1_of_file("tuned/model.safetensors", logits)
    assert_scores({"best.pt": before, "Fine-tuned": after}, "tuned", printed)

    run_here("init=best.pt", "methods=distil", "study=tuned", *training)
    cell = "results/tuned/cells/loose/distil/e1/seed0"
    spcl("export", cell, "exported.safetensors")
    exported = top1_of_file("exported.safetensors", logits)
    assert json.loads(Path(cell, "test.json").read_text())["metrics"]["top1_mine"] == pytest.approx(exported)
    printed = spcl(
        "evaluate", "exported.safetensors", "tuned/model.safetensors", "test=mine", *MACHINE, "--out", "again"
    )
    assert_scores({"exported.safetensors": exported, "tuned/model.safetensors": after}, "again", printed)


@pytest.mark.parametrize(
    ("beside", "classes"),
    [
        ({"meta": {"dataset": {"label_names": tuple(NAMES)}}}, NAMES),
        ({"classes": sorted(NAMES), "class_to_idx": {"ant": 1, "moth": 2, "wolf": 0}}, NAMES),
        ({"class_to_idx": {"10": 1, "2": 2, "1": 0}}, ["1", "10", "2"]),
        ({"classes": NAMES[:2]}, []),
        ({"class_to_idx": {"ant": 1, "moth": 2, "wolf": 3}}, []),
        ({"id2label": {index: f"LABEL_{index}" for index in range(3)}}, []),
    ],
)
def test_names_are_taken_from_a_checkpoint_only_if_they_fit_its_head(beside, classes):
    torch.save({"state_dict": resnet(3).state_dict(), **beside}, "a.pt")
    found = describe("a.pt")
    assert (found.outputs, found.classes) == (3, classes)


def test_names_that_disagree_are_refused_until_the_user_gives_them():
    torch.save({"model": resnet(3).state_dict(), "classes": NAMES, "label_names": sorted(NAMES)}, "a.pt")
    with pytest.raises(UserError, match="classes and label_names name its classes differently"):
        describe("a.pt")
    assert describe("a.pt", classes="c,b,a").classes == ["c", "b", "a"]
    with pytest.raises(UserError, match=r"classes= has 2 names, but a\.pt tells 3 classes apart"):
        torch.save(resnet(3).state_dict(), "a.pt")
        describe("a.pt", classes="a,b")
    with pytest.raises(UserError, match="repeats a"):
        describe("a.pt", classes="a,b,a")


def test_a_head_that_looks_untrained_is_kept_if_something_names_it():
    network, images = resnet(3, trained=False), torch.rand(2, 3, 32, 32)
    network.fc = nn.Sequential(nn.Dropout(), network.fc).eval()
    save_file(network.state_dict(), "bare.safetensors")
    save_file(network.state_dict(), "named.safetensors", {"label_names": json.dumps(NAMES)})
    assert describe("bare.safetensors").outputs == 0
    for found in (outputs_of("named.safetensors", images), outputs_of("bare.safetensors", images, classes=NAMES)):
        torch.testing.assert_close(found.logits, network(normalise(images.clone())))


def test_given_names_leave_alone_the_heads_that_they_are_not_meant_for():
    own = [f"kind{number}" for number in range(1000)]
    torch.save(resnet(3).state_dict(), "three.pt")
    torch.save(resnet(1000).state_dict(), "thousand.pt")
    save_for_hf(timm.create_model("test_resnet"), "imagenet", safe_serialization=True)
    arguments = ["three.pt", "thousand.pt", "timm:local-dir:imagenet"]
    for given, expected in ((NAMES, [NAMES, wnids(), wnids()]), (own, [[], own, wnids()])):
        found = describe_models(arguments, {"classes": given}, Path("store"), remember=False)
        assert [each.classes for each in found] == expected
    assert describe(arguments[2], classes=own).classes == own


def test_timm_transformers_and_modules_name_their_heads():
    import transformers

    network = timm.create_model("test_resnet", num_classes=3)
    save_for_hf(network, "named", model_config={"label_names": NAMES}, safe_serialization=True)
    assert describe("timm:local-dir:named").classes == NAMES
    unnamed = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=3, **VIT))
    found = describe(save_for_transformers(unnamed, "unnamed"))
    assert (found.outputs, found.classes) == (3, [])

    module = resnet(3)
    module.class_to_idx = {"ant": 1, "moth": 2, "wolf": 0}
    write_photos(Path("mine"), None, NAMES, train=2, val=0)
    api.evaluate(module, "out", test="mine", image_size=32, threads=1)
    rows = read_rows("out/models/1-resnet/test.csv")
    said = answers(module, NAMES, [Image.open(Path("mine", row["path"])) for row in rows])
    assert [row["prediction"] for row in rows] == said


def test_clips_projection_is_no_classifier():
    tiny = {"depth": 1, "embed_dim": 12}
    network = timm.create_model("vit_base_patch32_clip_224.openai", **tiny)
    assert network.num_classes == 512
    save_for_hf(network, "clip", model_config={"tag": "openai"}, model_args=tiny, safe_serialization=True)
    assert describe("timm:local-dir:clip").outputs == 0
    assert outputs_of("timm:local-dir:clip", torch.rand(1, 3, 224, 224)).logits is None


def test_clips_projection_is_no_classifier_in_a_file_that_an_earlier_version_wrote():
    options = {"depth": 1, "embed_dim": 12, "num_classes": 512}
    name = "vit_base_patch32_clip_224.openai"
    config = {"backbone": f"timm:{name}", "timm_options": options, "mean": MEAN, "std": STD}
    about = {"format": 2, **config, "facts": list(config), "view": {}, "classes": []}
    save_file(timm.create_model(name, **options).state_dict(), "old.safetensors", {"spcl_export": json.dumps(about)})
    assert describe("old.safetensors").outputs == 0


@pytest.mark.parametrize(("logits", "goldfinch", "tench"), [(11_821, 311, 216), (21_841, 548, 359), (21_842, 11, 0)])
def test_timms_heads_for_more_of_imagenet_answer_by_wordnet_id(logits, goldfinch, tench):
    """The places of the two classes are those in timm's lists of synsets."""
    network = timm.create_model("test_resnet", num_classes=logits)
    nn.init.zeros_(network.fc.weight)
    with torch.no_grad():
        network.fc.bias[goldfinch] = 9
    save_for_hf(network, "large", safe_serialization=True)
    classes = describe("timm:local-dir:large").classes
    assert (len(classes), classes[goldfinch], classes[tench]) == (logits, "n01531178", "n01440764")
    write_photos(Path("mine"), None, ["goldfinch", "n01440764"], train=2, val=0)
    printed = spcl("evaluate", "timm:local-dir:large", "test=mine", "image_size=32", *MACHINE, "--out", "out")
    assert_scores({"timm:local-dir:large": 50}, "out", printed)
    (file,) = Path("out/models").glob("*/test.csv")
    assert {row["prediction"] for row in read_rows(file)} == {"n01531178"}


def test_a_head_is_not_taken_without_the_batch_norm_before_it():
    """MAE's linear probes are saved so, and this norm has no `weight`."""
    network = resnet(3)
    network.fc = nn.Sequential(nn.Dropout(), network.fc)
    torch.save({"model": network.state_dict(), "classes": NAMES}, "whole.pt")
    assert describe("whole.pt").classes == NAMES
    network.fc[0] = nn.BatchNorm1d(512, affine=False)
    torch.save({"model": network.state_dict(), "classes": NAMES}, "normed.pt")
    found = describe("normed.pt")
    assert found.outputs == 0 and "left model.fc.* (5)" in found.summary


@pytest.mark.parametrize("has_pooler", [True, False])
def test_a_vit_of_transformers_without_a_head_gives_its_class_token(has_pooler):
    import transformers

    network = transformers.ViTModel(transformers.ViTConfig(**VIT), add_pooling_layer=has_pooler)
    images = torch.rand(2, 3, 32, 32)
    found = outputs_of(save_for_transformers(network, "vit"), images)
    torch.testing.assert_close(found.features, network(2 * images - 1).last_hidden_state[:, 0], atol=1e-4, rtol=0)


def test_a_vit_that_was_exported_with_its_pooler_for_features_gives_its_class_token_too():
    import transformers

    network = transformers.ViTModel(transformers.ViTConfig(**VIT))
    model, _ = read_model(save_for_transformers(network, "vit"), LoadOptions())
    earlier = {key: value for key, value in model.config.items() if key not in ("class_token", "has_pooler")}
    write_export(Path("earlier.safetensors"), replace(model, config=earlier))
    images = torch.rand(2, 3, 32, 32)
    found = outputs_of("earlier.safetensors", images)
    torch.testing.assert_close(found.features, network(2 * images - 1).last_hidden_state[:, 0], atol=1e-4, rtol=0)


def test_weights_of_transformers_are_stored_as_it_saves_them_and_open_under_either_name():
    import transformers

    network = transformers.ViTForImageClassification(transformers.ViTConfig(id2label=dict(enumerate(NAMES)), **VIT))
    write_photos(Path("mine"), None, NAMES, train=2, val=0)
    spcl("evaluate", save_for_transformers(network, "vit"), "test=mine", *MACHINE, "--out", "out")
    (entry,) = (file.parent for file in Path("store/import_model").glob("*/backbone.safetensors"))
    config, weights = read_backbone(entry)
    torch.testing.assert_close(weights, load_file("vit/model.safetensors"))
    images = torch.rand(2, 3, 32, 32)
    for named in (weights, network.state_dict()):
        save_checkpoint(entry / "backbone.safetensors", named, config)
        found = load_pretrained(entry).outputs(normalise(images.clone())).logits
        torch.testing.assert_close(found, network(2 * images - 1).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("arch", "arguments", "options"),
    [
        ("resnetblur18", {}, {}),
        ("resnet18", {"gp": "catavgmax"}, {"global_pool": "catavgmax"}),
        ("resnet18", {"model_kwargs": {"act_layer": "silu", "checkpoint_path": "gone.pt"}}, {"act_layer": "silu"}),
    ],
)
def test_a_file_of_timms_train_script_is_read_as_its_arguments_say(arch, arguments, options):
    network, images = timm.create_model(arch, num_classes=5, **options).eval(), torch.rand(2, 3, 64, 64)
    nn.init.normal_(network.fc.weight)
    usual = {
        "model": arch,
        "gp": None,
        "img_size": 64,
        "crop_pct": 0.9,
        "interpolation": "",
        "mean": [0.5],
        "std": [0.25],
    }
    torch.save(
        {"arch": arch, "state_dict": network.state_dict(), "args": argparse.Namespace(**usual | arguments)}, "a.pt"
    )
    torch.testing.assert_close(outputs_of("a.pt", images).logits, network(4 * images - 2), atol=1e-3, rtol=1e-3)
    assert describe("a.pt").view.items() >= {"image_size": 64, "centre_crop": 0.9, "interpolation": "bicubic"}.items()


def test_files_of_timms_train_script_score_as_the_networks_that_they_name(shared):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(file := try_to_load_from_cache("timm/resnet18.tv_in1k", "model.safetensors"), str):
        pytest.skip("timm's resnet18.tv_in1k has not been downloaded")
    for folder in sorted(each for each in (shared / "data/flickr-test").iterdir() if each.is_dir())[::10]:
        Path("flickr", folder.name).mkdir(parents=True)
        shutil.copy(min(folder.iterdir()), Path("flickr", folder.name))
    for name, arch, pool in (("blur.pt", "resnetblur18", None), ("max.pt", "resnet18", "max")):
        torch.save({"arch": arch, "state_dict": load_file(file), "args": argparse.Namespace(model=arch, gp=pool)}, name)
    spcl("evaluate", "blur.pt", "max.pt", "test=flickr", *MACHINE, "--out", "out")
    found = [float(row["value"]) for row in read_rows("out/metrics.csv") if row["metric"] == "top1_flickr"]
    assert found == pytest.approx([100 * 19 / 30] * 2, abs=1e-3)


@pytest.mark.parametrize("start", ["backbone=small", "init=timm:local-dir:imagenet", "init=hf:vit"])
def test_a_supervised_cell_is_exported_and_scored_with_the_head_that_it_trained(start):
    import transformers

    save_for_hf(timm.create_model("test_resnet"), "imagenet", safe_serialization=True)
    save_for_transformers(transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000, **VIT)), "vit")
    write_photos(Path("photos"), None, NAMES, train=6, val=2)
    run_here("images=photos", start, "methods=supervised,random", "evaluations=linear", "probe=logistic", *QUICK)
    cell = Path("results/quick/cells/photos/supervised/e1/seed0")
    spcl("export", cell, "out.safetensors")
    entry = Path("store", json.loads((cell / "training.json").read_text())["provenance"]["entry"])
    images, head = torch.rand(2, 3, 32, 32), read_classifier(entry)
    expected = api.load_encoder(cell)(normalise(images.clone())) @ head["weight"].T + head["bias"]
    for argument in (cell, "out.safetensors"):
        found = describe(argument)
        assert (found.classes, found.has_probe) == (sorted(NAMES), False)
        torch.testing.assert_close(outputs_of(argument, images).logits, expected)
    weights = load_file("out.safetensors")
    assert not any(1000 in tensor.shape for tensor in weights.values())
    if "timm" in start:
        timm.create_model("test_resnet", num_classes=3).load_state_dict(weights)
    (untrained,) = Path("results/quick/cells/photos/random").glob("*/seed0")
    spcl("export", untrained, "random.safetensors")
    assert describe("random.safetensors").outputs == 0 and describe(untrained).has_probe


def test_a_cell_that_is_fine_tuned_with_its_probe_is_written_with_it():
    write_photos(Path("photos"), None, NAMES, train=6, val=2)
    write_photos(Path("loose"), classes=["any"], train=12, val=0)
    run_here("images=photos", "backbone=small", "methods=random", "evaluations=linear", *QUICK)
    (cell,) = Path("results/quick/cells/photos/random").glob("*/seed0")
    spcl("finetune", cell, "images=loose", "test=photos/val", "evaluations=test", "blend=1", *QUICK, "--out", "tuned")
    spcl("evaluate", "tuned/model.safetensors", "test=photos/val", *MACHINE, "--out", "again")
    (again,) = Path("again/models").glob("*/test.csv")
    assert read_rows(again) == read_rows("tuned/models/2-fine-tuned/test.csv")


def test_a_fine_tuned_file_remembers_near_copies_of_its_training_images():
    random = np.random.default_rng(0)
    torch.save({"model": resnet(3).state_dict(), "classes": NAMES}, "a.pt")
    for folder in ("loose", "mine/wolf", "mine/ant"):
        Path(folder).mkdir(parents=True)
    for number in range(12):
        image = noise(random).resize((96, 96), Image.BICUBIC)
        image.save(f"loose/{number}.png")
        image.reduce(2).save(f"mine/wolf/{number}.jpg", quality=95)
        noise(random).save(f"mine/ant/{number}.png")
    spcl("finetune", "a.pt", "images=loose", "evaluations=dial", "blend=1", *QUICK, "--out", "tuned")
    resnet(3).load_state_dict(load_file("tuned/model.safetensors"))
    with safe_open("tuned/model.safetensors", "pt") as opened:
        about = json.loads(opened.metadata()["spcl_export"])
    assert "thumbnails" not in about and [len(each) for each in about["signatures"]] == [64] * 12
    spcl("evaluate", "tuned/model.safetensors", "test=mine", *MACHINE, "--out", "out")
    rows = read_rows(next(Path("out/models").glob("*/test.csv")))
    assert {(row["label"], row["leaked"]) for row in rows} == {("wolf", "True"), ("ant", "False")}


def test_a_description_is_saved_under_the_names_that_studies_have():
    saved = {"typed": "a.pt", "hints": {}, "name": "a.pt", "account": "took", "fingerprint": "0", "backbone": "small"}
    model = ModelDescription.load(saved | {"classes": [], "view": {}})
    assert (model.argument, model.summary) == ("a.pt", "took") and model.saved().items() >= saved.items()
