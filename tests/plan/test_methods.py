"""Suffixes, recipes and sweeps, as they are planned."""

from pathlib import Path

import pytest
from studies import start_run

from spcl.config.methods import VARIANTS, Variant, baselines_of
from spcl.errors import UserError
from spcl.outputs.report_items import counterparts

pytestmark = pytest.mark.usefixtures("working_folder")


def plan(typed):
    return start_run("evaluations=linear", "epochs=6", *typed.split(), real=False).plan


def training(typed):
    """Each method's training jobs."""
    found = plan(typed)
    return {cell.method: [job for _, job in found.network(cell).training] for cell in found.cells}


def keys(typed):
    return {method: [job.key for job in jobs] for method, jobs in training(typed).items()}


@pytest.mark.parametrize(
    "names",
    [
        "spcl,moco-shape",
        "spcl-box,moco-shape-box",
        "spcl-shapeaug,moco-shape-shapeaug,moco-shapeaug-shape",
        "spcl+moco,moco-shape+moco",
        "simclr-shape-shapeaug,simclr-shapeaug-shape",
        "spcl,spcl@shape_weight=1",
    ],
)
def test_names_for_one_method_have_the_same_jobs(names):
    first, *others = keys(f"methods={names}").values()
    assert others and all(each == first for each in others)


def test_the_released_methods_keep_their_keys():
    """As spcl 0.5.0 planned them."""
    found = keys("methods=random,spcl,spcl-box+pcl,spcl-shapeaug,simclr-shapeaug,supervised-background")
    assert [each[-1][:8] for each in found.values()] == [
        "d2b4bad0",
        "2a690583",
        "5684c059",
        "781c8ad9",
        "dce357fa",
        "54b98948",
    ]


def test_a_learners_variants_share_their_warm_up_and_a_hybrid_its_first_epochs():
    found = keys("methods=byol-shape,byol-shape-box,byol-shape+byol,byol-shape-shapeaug")
    assert found["byol-shape"][0] == found["byol-shape-box"][0] != found["byol-shape-shapeaug"][0]
    assert found["byol-shape"][:2] == found["byol-shape+byol"][:2]
    assert training("methods=byol-shape+byol")["byol-shape+byol"][-1].settings["history"] == [
        ["byol", 1],
        ["byol-shape", 4],
        ["byol", 6],
    ]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("simclr-shap", "Did you mean 'simclr-shape'"),
        ("simclr-box", "write simclr-shape-box"),
        ("pcl-shape", "two kinds of prototype"),
        ("spcl-box-ellipse", "Keep one"),
        ("simclr-shapeaug-background", "composites have no masks"),
        ("simclr-shape+moco", "the same learner"),
        ("spcl prototype_layers=2 mask_weight=1", "spcl cannot have prototype_layers"),
        ("dino backbone=timm:test_vit patch_size=5", "cannot take image_size=32 with patch_size=5"),
        ("simclr preset=quick gpus=2", "Set batch_norm_groups=2"),
        ("dino patch_size=4", "small cannot take"),
    ],
)
def test_a_method_that_cannot_be_made_says_why(method, message):
    with pytest.raises(UserError, match=message):
        plan(f"methods={method}")


def test_a_baselines_only_form_is_a_rival_unless_it_is_another_network():
    rows = [("d", "simclr@lr=1", 6), ("d", "byol@backbone=resnet50", 6)]
    assert counterparts(rows, ("d", "simclr-shape@lr=2", 6), "simclr") == rows[:1]
    assert counterparts(rows, ("d", "simclr-shape@backbone=resnet50", 6), "simclr") == []
    assert counterparts(rows, ("d", "byol-shape", 6), "byol") == []


def test_a_variant_is_compared_with_itself_less_each_addition():
    assert baselines_of("simclr-shapeaug-shape@lr=1") == ["simclr-shapeaug", "simclr-shape"]
    assert baselines_of("dino-shape-box") == ["dino-shape"] and baselines_of("dino") == []


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("methods=byol", {"optimiser": "lars", "weight_decay": 1.5e-6, "key_momentum": 0.996}),
        ("methods=dino-shape", {"optimiser": "adamw", "lr": 2.5e-4, "lr_warmup_share": 0.1}),
        ("methods=moco backbone=timm:test_vit", {"optimiser": "adamw", "weight_decay": 0.04}),
        ("methods=moco backbone=timm:test_vit lr=0.002 patch_size=4", {"lr": 0.002, "patch_size": 4}),
        ("methods=simclr preset=quick datasets=shapes optimiser=sgd", {"lr": 0.06, "weight_decay": 1e-4}),
        ("methods=simclr-shape preset=quick datasets=shapes", {"batch_size": 2400 // 32}),
        ("methods=simclr preset=quick datasets=shapes shapes_per_class=50", {"batch_size": 32}),
        ("methods=supervised flip=false", {"flip": False}),
        ("methods=moco preset=quick datasets=shapes", {"batch_size": 128}),
        ("methods=spcl mask_weight=2 colour_weight=3", {"mask_weight": 2, "colour_weight": 3}),
    ],
)
def test_a_recipe_follows_the_learner_the_backbone_and_the_optimiser(typed, expected):
    (jobs,) = training(typed).values()
    assert {key: jobs[-1].settings[key] for key in expected} == expected


def test_prototype_layers_are_mocos_alone_and_the_run_says_so():
    found = training(typed := "preset=quick datasets=shapes prototype_layers=3")
    assert found["spcl"][-1].settings["prototype_layers"]
    assert any("prototype_layers is for MoCo alone, so simclr-shape" in note for note in plan(typed).notes())
    assert "prototype_layers" not in found["simclr-shape"][-1].settings


def test_a_variants_own_settings_lie_over_its_learners_recipe(monkeypatch):
    monkeypatch.setitem(VARIANTS, "hot", Variant("Hot", "is hot.", "simclr", {"temperature": 0.5, "lr": 0.001}))
    settings = training("preset=quick datasets=shapes methods=hot")["hot"][-1].settings
    assert (settings["temperature"], settings["lr"], settings["optimiser"]) == (0.5, 0.001, "soap")


def test_the_recommended_method_differs_from_its_baseline_by_the_shape_term_alone():
    plain, shape = (
        jobs[-1].settings for jobs in training("preset=quick datasets=shapes methods=simclr,simclr-shape").values()
    )
    assert {key for key in plain if plain[key] != shape[key]} == {"history"}


def test_a_sweep_names_its_values_as_typed_and_shares_the_warm_up():
    found = keys("methods=random,moco,spcl sweep_shape_weight=0.50,1")
    assert list(found) == ["random", "moco", "spcl@shape_weight=0.50", "spcl@shape_weight=1"]
    assert len({each[0] for name, each in found.items() if name != "random"}) == 1
    assert found["spcl@shape_weight=0.50"] == keys("methods=spcl shape_weight=0.5")["spcl"]
    assert found["spcl@shape_weight=1"] == keys("methods=spcl")["spcl"]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("image_size", ("16", "48")),
        ("clusters", ("[2,3]", "[4]")),
        ("silhouettes", ("grabcut", "dinov2")),
        ("backbone", ("small", "timm:test_vit")),
        ("batch_size", ("16", "32")),
        ("probe", ("sgd", "logistic")),
    ],
)
def test_a_swept_cell_is_the_cell_that_the_value_alone_gives(key, values):
    def results(typed):
        found = plan(f"methods=random,spcl silhouettes=grabcut {typed}")
        return {job.key for path, job in found.results.items() if path.startswith("cells")}

    alone = [results(f"{key}={value}") for value in values]
    assert alone[0] != alone[1] and results(f"sweep_{key}={','.join(values)}") == alone[0] | alone[1]


@pytest.mark.parametrize("saved", ["[[2, 3], [4]]", "[2,3],[4]", "\n  - [2, 3]\n  - 4", "2+3, 4"])
def test_several_keys_give_every_combination_however_they_are_written(saved):
    saved = f"'{saved}'" if saved.startswith("[2") else saved
    Path("config.yaml").write_text(f"sweep_clusters: {saved}\n")
    assert list(keys("methods=spcl sweep_lr=[1e-2,0.1]")) == [
        f"spcl@lr={lr}@clusters={clusters}" for lr in ("1e-2", "0.1") for clusters in ("2+3", "4")
    ]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("sweep_shape_wieght=1,2", "Did you mean 'shape_weight'"),
        ("sweep_lr=0.1,fast", "lr=fast: Input should be a valid number"),
        ("sweep_lr=0.1,0.10", "one value twice"),
        ("sweep_lr=[]", "has no values"),
        ("sweep_seeds=0,1", "seeds=a,b"),
        ("sweep_val_fraction=0.1,0.2", "share val_fraction"),
        ("sweep_batch_size=16,17", "batch_size=17 must be a multiple"),
        ("methods=moco sweep_shape_weight=1,2", "no cell reads shape_weight"),
        ("methods=spcl@silhouettes=grabcut", "shapes has masks of its own"),
        ("methods=spcl@store=x", "share store"),
        ("methods=spcl@lr=../x", "cannot be part of a folder's name"),
    ],
)
def test_a_sweep_that_cannot_run_says_why(typed, message):
    with pytest.raises(UserError, match=message):
        plan(typed)
