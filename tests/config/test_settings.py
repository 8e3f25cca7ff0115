import codecs
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from miniatures import write_photos

from spcl.commands.run.arguments import read_arguments
from spcl.config.keys import meanings, parse_pairs, read_keys, to_settings
from spcl.config.presets import Request
from spcl.config.settings import KEYS, Settings, keys_of
from spcl.errors import UserError
from spcl.paths import ROOT
from spcl.plan.published import departures
from spcl.plan.study import Study
from spcl.runner.targets import choose_request

CLEAN = "study: 2024_01\nlr: 0.001\nepochs: [10, 20]\nmethods: [moco, spcl+moco]\ntuning: true\n"
pytestmark = pytest.mark.usefixtures("working_folder")


def plan(*pairs):
    return Study.of_grids(choose_request(parse_pairs(pairs), []), remember=False)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.001", "1e-3").encode(),
        CLEAN.replace("0.001", '"0.001"').replace("[10, 20]", "['10', \"20\"]").encode(),
        CLEAN.replace("[10, 20]", "20,010").replace("true", "Yes").encode(),
        CLEAN.replace(" [moco, spcl+moco]", "\n  - moco\n  - spcl+moco  # a hybrid").encode(),
        f"---\n{CLEAN}images:\nmasks: null\n".encode(),
    ],
)
def test_config_yaml_gives_the_same_study_however_it_is_saved(saved):
    Path("config.yaml").write_bytes(saved)
    found = choose_request({}, []).settings
    assert (found.study, found.lr, found.epochs, found.methods) == ("2024_01", 0.001, (10, 20), ("moco", "spcl+moco"))
    assert (found.tuning, found.preset) == (True, "demo")


@pytest.mark.parametrize(
    ("saved", "message"),
    [("lr: 1\nlr: 2\n", "sets lr twice"), ("lr=1\n", "key: value"), ("lr: [1\n", "as YAML"), ("lr:\n  a: 1\n", "lr=")],
)
def test_an_ambiguous_config_yaml_is_refused(saved, message):
    Path("config.yaml").write_text(saved)
    with pytest.raises(UserError, match=message):
        plan()


@pytest.mark.parametrize("typed", ["[1,2]", "1,2", "[1, 2]", "2,1,2", "'1,2'"])
def test_lists(typed):
    assert to_settings(parse_pairs([f"seeds={typed}", "epochs=7"])).pick("seeds", "epochs") == {
        "seeds": [1, 2],
        "epochs": [7],
    }


def test_the_command_line_goes_over_config_yaml_which_goes_over_the_preset():
    Path("config.yaml").write_text("lr: 0.5\ntemperature: 0.3\n")
    recipe = plan("preset=paper", "datasets=stl10", "lr=0.7").datasets["stl10"].settings
    assert (recipe.lr, recipe.temperature, recipe.image_size) == (0.7, 0.3, 96)


def test_the_shipped_config_documents_every_key_and_overrides_none():
    text = (ROOT / "config.yaml").read_text()
    assert read_keys(ROOT / "config.yaml") == {}
    Path("all.yaml").write_text("\n".join(re.findall(r"^# (\w+: .*)$", text, re.MULTILINE)))
    keys = read_keys(Path("all.yaml"))
    assert list(keys) == list(KEYS)
    shown, defaults = to_settings(keys), Settings()
    assert all(value in (getattr(shown, key), None, ()) for key, value in vars(defaults).items())
    for comment, key in re.findall(r"((?:^## .*\n)+)# (\w+):", text, re.MULTILINE):
        assert " ".join(comment.replace("## ", "").split()).startswith(meanings()[key].removesuffix(".")), key


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("epoch=3", "'epoch' is not a setting. Did you mean 'epochs'?"),
        ("methods=moco,sppcl", "Did you mean 'spcl'?"),
        ("methods=spcl+random", "not a method of a hybrid"),
        ("evaluations=liner", "Did you mean 'linear'?"),
        ("datasets=STL-10", "Did you mean 'stl10'?"),
        ("preset=papr", "Did you mean 'paper'?"),
        ("images=fotos", "Did you mean 'photos'?"),
        ("masks=photos", "Give images= too"),
        ("lr=0,1", "lr=0,1: Input should be a valid number"),
        ("lr=nan", "finite"),
        ("epochs=0", "greater than or equal to 1"),
        ("seeds=[]", "at least 1 item"),
        ("study=../up", "letters, digits"),
        ("batch_size=33", "multiple of batch_norm_groups=2"),
        ("methods=simclr+moco", "must have the same learner"),
        ("methods=simclr probe=head", "probe=head is for supervised methods"),
        ("backbone=resnet5", "Did you mean 'resnet50'?"),
        ("backbone=timm:convnext_tni", "Did you mean 'convnext_tiny'?"),
        ("backbone=timm:resnet18.a1_in1k", "training starts from random weights"),
        ("backbone=timm:vit_tiny_patch16_224 image_size=40", "cannot take image_size=40"),
        ("prototype_layers=4", "less than or equal to 3"),
        ("evaluations=ood", "its classes reach none of the benchmark's categories"),
        ("ood=photos", "has none of the benchmark's sets"),
        ("counterfactuals=photos", "is not in CGN's format"),
        ("images=photos/val/cat methods=supcon", "supcon needs labels"),
        ("queue_size=1000000000", "less than or equal to 1048576"),
        ("queue_size=1000000 embedding_size=4096", "would take 16 GB"),
        ("embedding_size=100000000", "less than or equal to 65536"),
        (os.fsdecode(b"store=caf\xe9"), "whose path is not UTF-8"),
        ("pixel_range=4095", "give the values of black and of white"),
        ("mask_object=black", "give light, dark, nonzero"),
        ("gpus=4", "must divide batch_norm_groups=2"),
        ("switch_epoch=1", "never trains its first method"),
        ("images=photos silhouettes=exact", "is for datasets=shapes"),
        (f"seeds={','.join(map(str, range(1001)))}", "10,010 cells, and the limit is 10,000"),
    ],
    ids=lambda value: ascii(value)[1:-1][:30],
)
def test_a_mistake_is_one_message_with_the_way_out(pairs, message):
    write_photos(Path("photos"), train=2, val=1)
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        plan(*pairs.split())
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("imagenette", (0.03, 128, 128, 224, 20, 0.03)),
        ("folder", (0.03, 128, 128, 224, 20, 0.03)),
        ("stl10", (0.3, 1024, 1024, 96, 20, 0.3)),
        ("imagenet100", (0.3, 1024, 1024, 224, 100, 0.3)),
    ],
)
def test_the_papers_recipes(kind, expected):
    found = Request({"preset": "paper"}).recipe(kind)
    own = (
        found.lr,
        found.queue_size,
        found.num_negative_prototypes,
        found.image_size,
        found.probe_epochs,
        found.probe_lr,
    )
    assert own == expected
    assert (found.backbone, found.embedding_size, found.batch_size, found.weight_decay) == ("resnet18", 256, 128, 1e-4)
    assert (found.temperature, found.concentration_alpha, found.clusters) == (0.1, 10, (2000, 4000, 6000))
    assert (found.warmup_epochs, found.switch_epoch, found.key_momentum, found.probe) == (20, 100, 0.999, "sgd")


def test_the_papers_data_sets_get_its_recipe_unscaled():
    for dataset in plan("preset=paper").datasets.values():
        assert dataset.settings.clusters == (2000, 4000, 6000)
        assert not dataset.scaled_for("") and not departures(dataset.source, dataset.settings)


def test_a_preset_is_scaled_to_a_small_folder_but_a_users_value_is_not():
    write_photos(Path("My Photos"))
    small = plan("images=My Photos", "queue_size=500")
    assert small.request.preset == "quick"
    assert small.datasets["my-photos"].settings.queue_size == 500
    assert (
        "my-photos: scaled to its 24 pretraining images: batch_size=6 batch_norm_groups=1 clusters=[2,4,6]"
        in small.notes()
    )


def test_a_folders_name_never_selects_a_recipe():
    write_photos(Path("stl10"))
    assert plan("preset=paper", "images=stl10").datasets["stl10"].settings.image_size == 224


def test_stored_images_grow_with_image_size():
    assert plan("preset=quick", "image_size=96").datasets["imagenette"].settings.stored_size == 216


def test_spcl_run_keeps_settings_apart_from_snakemakes_flags():
    arguments = ["results/a/report.html", "images=my photos #2", "-n", "lr=1", "--resources", "gpu=2", "--cores", "3"]
    words, command = read_arguments(arguments, [])
    assert words[0] == "results/a/report.html"
    assert words[-5:] == ["-n", "--resources", "gpu=2", "--cores", "3"]
    assert command.keys == {"images": "my photos #2", "lr": "1"}


def test_spcl_run_reads_a_configfile_itself_and_takes_targets_from_the_working_folder(working_folder):
    Path("more.yaml").write_text("lr: 2\nstudy: 2024_01\n")
    files = ["--configfile", str(ROOT / "config.yaml"), "--configfile", "more.yaml"]
    words, command = read_arguments([*files, "lr=1", "-d", "there", f"{working_folder}/there/results/a/b"], [])
    assert words[0] == "results/a/b" and "--configfile" not in words
    assert command.keys == {"lr": "1", "study": "2024_01"}


def test_planning_imports_no_torch_and_saves_nothing():
    code = "import sys; from spcl.cli import app\n"
    code += "app(['plan', 'preset=paper'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "93 cells, 0 done" in printed
    assert not {"torch", "numpy", "snakemake"} & set(printed.split())
    assert not list(Path().iterdir())


def test_every_setting_states_one_group():
    groups = ("study", "data", "pretraining", "augmentation", "finetuning", "loading", "scoring", "machine")
    assert sorted(key for group in groups for key in keys_of(group)) == sorted(KEYS)


@pytest.mark.parametrize(
    "saved", [b"hot dog\ntench, Tinca tinca\n", b"\xef\xbb\xbfhot dog \r\ntench, Tinca tinca\r\n\r\n"]
)
def test_classes_are_a_list_or_a_file(saved):
    Path("names.txt").write_bytes(saved)
    assert to_settings({"classes": "names.txt"}).classes == ("hot dog", "tench, Tinca tinca")
    assert to_settings({"classes": "hot dog, cat"}).classes == ("hot dog", "cat")
    with pytest.raises(UserError, match="no such file"):
        to_settings({"classes": "naems.txt"})


def test_an_empty_file_of_class_names_is_refused():
    Path("names.txt").write_text("\n")
    with pytest.raises(UserError, match="that file is empty"):
        to_settings({"classes": "names.txt"})
