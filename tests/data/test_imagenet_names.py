"""ImageNet under the class names and file names that Hugging Face publishes it with."""

import pytest
from timm.data import ImageNetInfo

from spcl.datasets.categories import category_of, is_sure_name, known_categories, match_classes, wnids
from spcl.datasets.stimuli import is_imagenet_training_image, original_stem


@pytest.fixture(scope="module")
def long_names():
    names = ImageNetInfo().label_descriptions()
    assert names[134] == names[517] == "crane"
    return [*names[:517], "crane2", *names[518:]]


def test_every_long_name_is_its_own_class(long_names):
    assert match_classes(long_names, wnids()) == list(range(1000))
    assert match_classes(wnids(), long_names) == list(range(1000))
    assert match_classes(sorted(long_names), wnids()) == [long_names.index(name) for name in sorted(long_names)]


def test_two_cranes_of_one_name_are_told_apart_by_their_places():
    assert match_classes(wnids(), ImageNetInfo().label_descriptions()) == list(range(1000))


def test_long_names_give_the_benchmark_its_own_categories(long_names):
    assert len(known_categories(long_names)) == 16
    assert list(map(category_of, long_names)) == list(map(category_of, wnids()))


def test_a_name_that_two_classes_share_is_never_guessed():
    assert match_classes(["tench, Tinca tinca", "maillot", "cardigan", "crane"], wnids()) == [0, 638, 474, None]
    assert match_classes(["tench", "maillot", "cardigan", "crane"], wnids()) == [0, None, None, None]


def test_only_ids_and_long_names_are_surely_imagenets():
    assert all(map(is_sure_name, ["n01440764", "tench, Tinca tinca", "ear, spike, capitulum"]))
    assert not any(map(is_sure_name, ["ear", "nail", "hot dog", "ear, left", "n99999999"]))


def test_file_names_with_the_class_appended_are_known():
    assert is_imagenet_training_image("n01440764_10026_n01440764")
    assert not is_imagenet_training_image("ILSVRC2012_val_00000293_n01440764")
    assert original_stem("n01440764_10026_n01440764") == "n01440764_10026"
    assert original_stem("ILSVRC2012_val_00000293_n01440764") == "ILSVRC2012_val_00000293"
    assert original_stem("holiday_n01440764") == "holiday_n01440764"
