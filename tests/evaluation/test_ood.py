import pytest
import torch

from spcl.datasets.categories import categories, known_categories, wnids
from spcl.datasets.imagenet100 import CMC_CLASSES, read_class_list
from spcl.datasets.imagenette import IMAGENETTE_CLASSES
from spcl.datasets.ood import SETS
from spcl.datasets.stimuli import parse_stimulus, read_answers, read_trials, trial_of
from spcl.datasets.stl10 import STL10_CLASSES
from spcl.errors import UserError
from spcl.evaluations.ood import PEOPLE
from spcl.files import read_csv
from spcl.paths import RESOURCES
from spcl.scoring.ood import Trial, decide, error_consistency, make_trials, score_ood

SPRINGER, BEAGLE, TRUCK, TENCH = "n02102040", "n02088364", "n03417042", "n01440764"


def noisy(name, condition, category="dog", source=f"{SPRINGER}_1"):
    return parse_stimulus(f"{name}/dnn/session-1/0001_xx_dnn_{condition}_{category}_10_{source}.png")


def trial(stimulus, answer):
    return Trial(stimulus, answer, "", "", False)


def biases(*observers):
    trials = [trial(parse_stimulus(f"cue-conflict/{name}"), said) for each in observers for name, said in each.items()]
    metrics = score_ood(trials, categories(), {})[0].metrics
    return {name: value for name, value in metrics.items() if name.startswith("shape_bias")}


def test_the_recorded_answers_give_the_published_shape_biases(shared):
    folder = shared / "data/ood/answers"
    resnet = read_trials("cue-conflict", folder / "cue-conflict/cue-conflict_resnet50_session-1.csv")
    assert biases(resnet)["shape_bias"] == pytest.approx(21.42, abs=0.005)
    people = biases(*read_answers(folder)["cue-conflict"].values())
    assert people["shape_bias"] == pytest.approx(95.87, abs=0.005)
    shipped = {row["metric"]: float(row["value"]) for row in read_csv(RESOURCES / "people_shape_bias.csv")}
    assert shipped == pytest.approx(people, abs=0.005)


def test_peoples_figures_in_the_tables_are_those_of_their_recorded_answers(shared):
    found = {}
    for name in ("edge", "silhouette", "cue-conflict"):
        rows = [row for file in (shared / "data/ood/answers" / name).glob("*subject*") for row in read_csv(file)]
        found[f"top1_{name}"] = [row["object_response"] == row["category"] for row in rows]
    textures = (row["imagename"].rpartition("-")[2].removesuffix(".png").rstrip("0123456789") for row in rows)
    trials = [(row["object_response"], row["category"], each) for row, each in zip(rows, textures, strict=True)]
    cues = [(answer == shape, answer == texture) for answer, shape, texture in trials if shape != texture]
    found["conflict_by_shape"], found["conflict_by_texture"] = zip(*cues, strict=True)
    found["shape_bias"] = [by_shape for by_shape, by_texture in cues if by_shape or by_texture]
    assert {metric: f"{100 * sum(found[metric]) / len(found[metric]):.1f}" for metric in PEOPLE} == PEOPLE


def test_answers_as_a_spreadsheet_saves_them(tmp_path):
    file = tmp_path / "answers.csv"
    file.write_bytes(
        "Object_Response , imagename\r\nCat, 1_e_s_0_cat_00_cat1.png\r\n,\r\nNA,dog2.png\r\n".encode("utf-8-sig")
    )
    assert read_trials("edge", file) == {"cat1.png": "cat", "dog2.png": "na"}
    file.write_text("object_response,imagename\nKatze,cat1.png\n")
    with pytest.raises(UserError, match=r"the answer to cat1\.png is 'katze'"):
        read_trials("edge", file)


def test_file_names_give_the_condition_category_and_source():
    assert noisy("uniform-noise", "0.10")[2:] == ("0.10", "dog", "", f"{SPRINGER}_1")
    assert noisy("uniform-noise", "0.10").counts and not noisy("uniform-noise", "0.60").counts
    styled = noisy("stylized", "0", "car", "car-0149-ILSVRC2012-val-00049427")
    assert styled[2:] == ("", "car", "", "ILSVRC2012_val_00049427") and styled.counts
    assert parse_stimulus("cue-conflict/cat/cat2-truck3.png")[2:] == ("", "cat", "truck", "")
    assert trial_of("colour", f"0999_cl_s01_bw_dog_20_{SPRINGER}_1.png") == noisy("colour", "bw").trial
    for odd in ("edge/cat/cat1 copy.png", "colour/holiday.png", "cue-conflict/cat/cat1.png"):
        with pytest.raises(UserError, match="not named as the benchmark's files are"):
            parse_stimulus(odd)


def test_data_sets_reach_the_categories_that_they_should():
    assert len(known_categories(wnids())) == 16 and len(known_categories(read_class_list(CMC_CLASSES))) == 7
    assert known_categories(IMAGENETTE_CLASSES) == known_categories(["Garbage_Truck", "Dog", "owl"]) == ["dog", "truck"]
    assert known_categories(STL10_CLASSES) == ["airplane", "bird", "car", "cat", "dog", "truck"]


def test_the_decision_is_by_the_mean_of_a_categorys_classes():
    shares = torch.tensor([[0.2, 0.05, 0.15, 0.6], [0.2, 0.2, 0.1, 0.5]])  # by sum or maximum, both would be dogs
    assert decide(shares.log(), [SPRINGER, BEAGLE, TRUCK, TENCH]) == ["truck", "dog"]


def test_error_consistency_is_cohens_kappa():
    # They agree on 3 of 4, and by chance would on 3/4 × 1/2 + 1/4 × 1/2.
    assert error_consistency([True, True, True, False], [True, True, False, False]) == pytest.approx(0.5)
    assert error_consistency([True, True], [True, True]) == 1


def test_consistency_is_a_mean_over_the_conditions_that_count_and_then_over_people():
    stimuli = [noisy("rotation", angle, source=f"{SPRINGER}_{n}") for angle in (90, 180, 0) for n in range(2)]
    ours = [trial(each, answer) for each, answer in zip(stimuli, ["dog", "cat"] * 3, strict=True)]
    people = {"same": ["dog", "na"] * 3, "half": ["dog", "cat", "cat", "dog", "cat", "dog"]}
    answers = {name: {s.trial: a for s, a in zip(stimuli, said, strict=True)} for name, said in people.items()}
    metrics = score_ood(ours, categories(), {"rotation": answers})[0].metrics
    assert metrics["error_consistency_rotation"] == metrics["error_consistency_partial"] == 0.5


def whole_benchmark():
    """Right on every OOD-style image, on half of the OOD-noise images that count, and on none of the others."""
    for name, about in SETS.items():
        for number in range(about.images):
            if about.conditions:
                condition = about.conditions[0] if number < 100 else "other"
                yield trial(noisy(name, condition), "dog" if number < 50 else "cat")
            else:
                by_folder = {"edge": "dog1", "silhouette": "dog1", "cue-conflict": "dog1-cat1"}.get(name)
                yield trial(parse_stimulus(f"{name}/dog/{by_folder}.png") if by_folder else noisy(name, 0), "dog")


def test_sets_weigh_the_same_and_a_mean_over_less_never_has_the_full_name():
    trials = list(whole_benchmark())
    metrics = score_ood(trials, categories(), {})[0].metrics
    assert (metrics["top1_noise"], metrics["top1_style"], metrics["top1"]) == (50, 100, pytest.approx(1100 / 17))
    assert (metrics["top1_colour_bw"], metrics["top1_colour_other"]) == (50, 0)
    for fewer in (trials[:-1], [each for each in trials if each.stimulus.set != "edge"]):
        metrics = score_ood(fewer, categories(), {})[0].metrics
        assert {"top1_noise", "top1_style_partial", "top1_partial"} <= set(metrics)
        assert not {"top1_style", "top1"} & set(metrics)


def test_unknown_categories_and_training_images_are_left_out_and_counted():
    stimuli = [
        *(noisy("colour", "bw", "dog", f"{SPRINGER}_{number}") for number in range(3)),
        noisy("colour", "bw", "dog", f"{BEAGLE}_1"),
        noisy("colour", "bw", "oven", "n04111531_1"),
        *map(parse_stimulus, ("cue-conflict/dog/dog1-truck1.png", "cue-conflict/dog/dog1-cat1.png")),
    ]
    dog, truck, fish = [9.0, 0, 0], [0, 9.0, 0], [1.0, 0, 9]
    logits = torch.tensor([dog, dog, fish, truck, dog, truck, dog])
    trials = make_trials(stimuli, logits, [SPRINGER, TRUCK, TENCH], {f"{SPRINGER}_0"})
    scores, counts = score_ood(trials, ["dog", "truck"], {})
    metrics = scores.metrics
    assert (counts["scored"], counts["seen"], counts["chance"]) == ({"colour": 3, "cue-conflict": 2}, 1, 50)
    assert metrics["top1_colour"] == pytest.approx(200 / 3)
    assert (metrics["class_top1"], counts["class_images"]) == (pytest.approx(200 / 3), 3)  # as the paper reads it
    assert (metrics["unleaked_class_top1"], metrics["class_top1_seen"]) == (50, 100)
    assert "class_top1" in scores.flags["the sources of 1 of these 3 images were training images"]
    assert (metrics["conflict_by_texture"], metrics["shape_bias"], counts["conflicts"]) == (100, None, 1)
    assert "shape_bias_dog" not in metrics
    assert "unleaked_class_top1" not in score_ood(trials, ["dog", "truck"], {}, saw_imagenet=True)[0].metrics
