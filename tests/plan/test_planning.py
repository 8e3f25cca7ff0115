"""What is shared, and what each change makes anew."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from miniatures import picture, save, write_photos
from studies import spcl

from spcl.config.keys import parse_pairs
from spcl.config.settings import KEYS, Settings
from spcl.jobs.tree import path_to
from spcl.outputs.cells import Cell
from spcl.plan.published import method_departures
from spcl.runner.targets import choose_request, choose_work
from spcl.store.jobs import upstream

OWN = "images=photos masks=masks styles=art methods=moco,pcl,spcl epochs=5 evaluations=linear,knn,style,smoothgrad,ami"
SCORED = {"linear", "knn", "style", "smoothgrad"}
ALL = {"moco", "pcl", "spcl"}


@pytest.fixture(autouse=True)
def folders(working_folder):
    write_photos(Path("photos"), Path("masks"))
    for number in range(2):
        save(picture(number, (9, 9))[0], Path(f"art/{number}.png"))


def summary(pairs):
    return json.loads(spcl("plan", *pairs.split(), "--json"))


def work(pairs, *targets):
    return choose_work(choose_request(parse_pairs(pairs.split()), targets), targets, remember=False)


def keys(pairs=""):
    return {path: job.key for path, job in work(f"{OWN} {pairs}").plan.results.items() if path.startswith("cells")}


def changed(before, after):
    """The methods that train again, and the evaluations that run again."""
    paths = [Path(path) for path in before if before[path] != after[path]]
    return {path.parts[2] for path in paths if path.stem == "training"}, {path.stem for path in paths} - {"training"}


@pytest.mark.parametrize(
    ("method", "budget", "expected"),
    [
        ("moco", 400, [("moco", 0, 20), ("moco", 20, 100), ("moco", 100, 400)]),
        ("spcl+pcl", 200, [("moco", 0, 20), ("spcl", 20, 100), ("pcl", 100, 200)]),
        ("moco+spcl", 200, [("moco", 0, 20), ("moco", 20, 100), ("spcl", 100, 200)]),
        ("spcl+moco", 100, [("moco", 0, 20), ("spcl", 20, 100)]),
        ("shapeproto", 15, [("moco", 0, 15)]),
        ("spcl-shapeaug", 50, [("moco-shapeaug", 0, 20), ("spcl-shapeaug", 20, 50)]),
        ("simclr-shapeaug", 350, [("simclr-shapeaug", 0, 350)]),
        ("supervised", 200, [("supervised", 0, 200)]),
        ("supervised-background", 245, [("supervised", 0, 200), ("supervised-background", 200, 245)]),
        ("random", 400, [("random", 0, 0)]),
    ],
)
def test_a_methods_segments(method, budget, expected):
    path = path_to(method, budget, Settings(warmup_epochs=20, switch_epoch=100, finetune_epochs=45))
    assert [(each.phase, each.start, each.end) for each in path] == expected


def test_a_fade_follows_the_switch_and_leaves_all_before_it_shared():
    path = path_to("spcl+pcl", 200, Settings(warmup_epochs=20, switch_epoch=100, fade_share=0.25))
    assert [(each.phase, each.end) for each in path] == [("moco", 20), ("spcl", 100), ("spcl", 125), ("pcl", 200)]
    found = summary("methods=spcl,spcl+moco,spcl-fade,spcl-layers,spcl-sure epochs=6")
    assert found["epochs_to_train"] == 6 + 2 + 2 + 5 + 5


def test_the_shape_augmentation_preset_plans_the_papers_ten_rows():
    plan = work("preset=shape-augmentation").plan
    found, recipes = summary("preset=shape-augmentation"), plan.datasets["imagenet100"].recipes
    assert (found["cells"], found["epochs_to_train"]) == (10, 200 + 3 * 45 + 6 * 350)
    two = work("preset=shape-augmentation methods=supervised-shapeaug,simclr").plan
    assert [cell.epochs for cell in two.cells] == [245, 350]
    for method, recipe in recipes.items():
        own = ("adam", 0.001, 256, "head") if method.startswith("supervised") else ("lars", 0.3, 512, "sgd")
        assert (recipe.optimiser, recipe.lr, recipe.batch_size, recipe.probe) == own
        assert (recipe.backbone, recipe.weight_decay, recipe.jitter, recipe.hue_jitter) == ("resnet50", 1e-4, 0.8, 0.2)
        assert (recipe.probe_epochs, recipe.probe_lr, recipe.probe_batch_size) == (100, 1, 512)
    assert {
        recipe.lr for recipe in work("preset=shape-augmentation lr=2").plan.datasets["imagenet100"].recipes.values()
    } == {2}


def segments_of(pairs):
    plan = work(f"preset=shape-augmentation {pairs}").plan
    return {cell.method: [job for _, job in plan.network(cell).training] for cell in plan.cells}


def colour_changes(job):
    return tuple(job.settings[f"{name}_probability"] for name in ("jitter", "grey", "blur"))


def test_supervised_rows_only_crop_and_flip_until_the_shape_focused_epochs():
    jobs, none, coloured = segments_of(""), (0, 0, 0), (0.8, 0.2, 0.5)
    expected = {"supervised": [none], "supervised-shapeaug": [none, coloured]}
    expected |= {f"supervised-{kind}": [none, none] for kind in ("counterfactual", "background")}
    for method, path in jobs.items():
        assert list(map(colour_changes, path)) == expected.get(method, [coloured])
    alone = segments_of("methods=supervised-shapeaug")["supervised-shapeaug"]
    assert len({alone[0].key, *(jobs[method][0].key for method in expected)}) == 1
    (afresh,) = segments_of("methods=supervised-shapeaug finetune_epochs=0")["supervised-shapeaug"]
    assert colour_changes(afresh) == coloured


def test_a_change_to_the_plain_run_alone_renames_what_continues_it_and_departs_from_the_paper():
    method = "supervised-shapeaug"
    usual, changed = (segments_of(f"methods={method} {pair}")[method] for pair in ("", "grey_probability=0.2"))
    assert list(map(colour_changes, changed)) == [(0, 0.2, 0), colour_changes(usual[1])]
    assert usual[0].key != changed[0].key and usual[1].key != changed[1].key
    for pair, expected in (("", []), ("grey_probability=0.2", ["grey_probability"])):
        dataset = work(f"preset=shape-augmentation methods={method} {pair}").plan.datasets["imagenet100"]
        assert method_departures(replace(dataset, source=replace(dataset.source, complete=True)), method) == expected


def test_work_keeps_its_name_from_one_release_to_the_next():
    """A changed key would leave users' stores unused. Change these only with a stage's version."""
    results = work("").plan.results
    paths = ("spcl+moco/e6/seed0/style", "pcl/e3/seed0/knn", "spcl+moco/e6/seed0/training")
    names = [results[f"cells/shapes/{path}.json"].key for path in paths]
    assert names == ["8f9a5bd0677fc6e61631", "f3731005b33f0504baac", "681826c1ad390293af42"]


def test_the_papers_grid_on_one_data_set():
    found = summary("preset=paper datasets=imagenette methods=moco,pcl,spcl,spcl+moco,spcl+pcl seeds=0")
    assert (found["cells"], found["epochs_to_train"], found["epochs_without_sharing"]) == (30, 4660, 6000)


def test_the_tree_as_it_is_printed():
    tree = spcl("plan", "methods=moco,spcl,spcl+moco", "epochs=6").partition("\n\n")[0]
    assert tree.splitlines() == [
        "shapes, 6 epochs, seed 0",
        "└─ moco 0–1",
        "   ├─ moco 1–4",
        "   │  └─ moco 4–6  → moco",
        "   └─ spcl 1–4",
        "      ├─ spcl 4–6  → spcl",
        "      └─ moco 4–6  → spcl+moco",
    ]


@pytest.mark.parametrize(
    ("pairs", "retrained", "evaluated"),
    [
        ("lr=0.5", ALL, SCORED | {"ami"}),
        ("clusters=2,3", {"pcl", "spcl"}, SCORED | {"ami"}),
        ("warmup_epochs=2", {"pcl", "spcl"}, SCORED | {"ami"}),
        ("centre_crop=1", {"pcl"}, SCORED | {"ami"}),
        ("prototype_layers=layer2", {"spcl"}, SCORED | {"ami"}),
        ("doubtful_share=0.1", {"spcl"}, SCORED | {"ami"}),
        ("optimiser=adam", ALL, SCORED | {"ami"}),
        ("flip=false", ALL, SCORED | {"ami"}),
        ("fade_share=1 finetune_epochs=2 shapeaug_views=one cue_images=5", set(), set()),
        ("gram_crop=16", set(), {"style", "smoothgrad"}),
        ("probe=sgd", set(), {"linear", "style", "smoothgrad"}),
        ("knn_neighbours=3", set(), {"knn"}),
        ("gram_steps=5", set(), {"style", "smoothgrad"}),
        ("smoothgrad_noise=0.3", set(), {"smoothgrad"}),
        (
            "switch_epoch=4 threads=3 device=cpu store=elsewhere study=other silhouettes=grabcut probe_lr=1",
            set(),
            set(),
        ),
        ("methods=moco,pcl,spcl,spcl-box seeds=0,1 epochs=5,9", set(), set()),
    ],
)
def test_a_setting_changes_exactly_what_depends_on_it(pairs, retrained, evaluated):
    assert changed(keys(), keys(pairs)) == (retrained, evaluated)


def test_every_setting_of_a_recipe_is_part_of_some_key():
    extras = "optimiser=adam prototype_layers=1 doubtful_share=0.1 finetune_epochs=2 gram_crop=16 switch_epoch=3"
    extras += " lr_warmup_share=0.1 shape_weight=2 shape_embedding=network flip=false"
    methods = "methods=pcl,spcl-fade,simclr-shapeaug,supervised-background evaluations=linear,knn,smoothgrad,cues,ood"
    jobs = upstream(work(f"{OWN} probe=sgd warmup_epochs=1 {extras} {methods}").plan.results.values()).values()
    unnamed = set(KEYS) - {key for job in jobs for key in job.settings}
    grid = {"preset", "study", "datasets", "methods", "epochs", "seeds", "evaluations", "warmup_epochs"}
    machine = {"store", "device", "gpus", "threads", "compile", "checkpoint_seconds", "tracer_weights", "adain_weights"}
    machine.add("max_minutes")
    by_content = {"images", "imagenet", "imagenette", "stl10", "styles", "paintings", "silhouettes", "counterfactuals"}
    of_the_split = {"imagenet_split", "shapes_per_class", "shapes_coloured", "val_fraction", "tuning"}
    by_their_effect = {"split_folders", "pixel_range", "mask_object", "sample"}  # tests/data has those
    of_init = {"init", "mean", "std", "prefix", "training_size", "blend", "test", "classes", "dist"}
    of_init |= {"views", "max_loss", "head", "plain"}
    not_with_layers = {"patch_size", "mask_weight"}  # tests/plan/test_methods.py
    assert unnamed == grid | machine | by_content | of_the_split | by_their_effect | of_init | not_with_layers


@pytest.mark.parametrize(
    ("file", "retrained", "evaluated"),
    [
        ("photos/train/cat/0.png", ALL, SCORED | {"ami"}),
        ("photos/val/cat/0.png", set(), SCORED),
        ("masks/train/cat/0.png", {"spcl"}, SCORED | {"ami"}),
        ("masks/val/cat/0.png", set(), set()),
        ("art/0.png", set(), {"style", "smoothgrad"}),
    ],
)
@pytest.mark.parametrize("edit", ["replace", "remove", "add"])
def test_a_file_changes_exactly_what_depends_on_it_and_changing_back_reuses_the_work(edit, file, retrained, evaluated):
    before, path, added = keys("batch_size=4 queue_size=4"), Path(file), Path(file).with_stem("new")
    content = path.read_bytes()
    if edit == "remove":
        path.unlink()
    else:
        save(picture(1, (5, 5))[0], added if edit == "add" else path)
    if edit == "add" and file.startswith("masks"):  # a mask of no image
        retrained, evaluated = set(), set()
    assert changed(before, keys("batch_size=4 queue_size=4")) == (retrained, evaluated)
    added.unlink(missing_ok=True)
    path.write_bytes(content)
    assert keys("batch_size=4 queue_size=4") == before


def test_moving_a_folder_keeps_its_work():
    before = keys()
    shutil.copytree("photos", "moved/photos")
    assert keys("images=moved/photos") == before


def test_nothing_is_fetched_or_made_that_no_method_or_evaluation_needs():
    jobs = upstream(work("images=photos methods=moco,pcl evaluations=knn").plan.results.values()).values()
    assert {job.stage for job in jobs} == {
        "index_images",
        "pack_images",
        "pack_views",
        "pretrain",
        "extract_features",
        "evaluate_knn",
        "collect_samples",
    }


def test_held_out_images_never_enter_pretraining():
    plan = work(OWN).plan
    trained_on = upstream([plan.results[Cell("photos", "spcl", 5, 0).result("training")]])
    assert plan.datasets["photos"].train.key in trained_on
    assert not [job for job in trained_on.values() if job.settings.get("split") == "val"]


@pytest.mark.parametrize(
    ("target", "dataset", "rows"),
    [
        ("tables/table1.csv", "imagenet100", "spcl/400 moco/400 spcl+moco/200 pcl/400 spcl+pcl/200"),
        ("tables/table6.tex", "stl10", "shapeproto/100 spcl/100"),
        ("tables/table7.md", "stl10", "moco/400 moco+spcl/200 spcl+moco/200 pcl/400 pcl+spcl/200 spcl+pcl/200"),
        ("figures/figure4.pdf", "imagenet100", "moco/400 pcl/400 spcl/400"),
        ("figures/figure6.png", "imagenet100", "pcl/400 spcl+pcl/400"),
    ],
)
def test_one_of_the_papers_exhibits_needs_only_its_own_cells(target, dataset, rows):
    cells = {Path(path).parts[1:4] for path in work("", f"results/paper/{target}").wanted_results}
    assert cells == {(dataset, *row.replace("/", "/e").split("/")) for row in rows.split()}


def test_a_plan_says_if_its_target_needs_imagenet():
    tables = "results/paper/tables"
    assert "imagenet=FOLDER" in spcl("plan", f"{tables}/table1.csv")
    assert "imagenet=FOLDER" not in spcl("plan", f"{tables}/table6.csv")
