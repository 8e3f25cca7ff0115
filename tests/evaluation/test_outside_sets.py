"""DiST, and test sets whose classes.csv maps folders to a head's classes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from miniatures import write_photos
from PIL import Image
from scipy.spatial.distance import cdist
from studies import read_rows, spcl
from torchvision import transforms

from spcl.augment.views import MEAN, STD
from spcl.datasets.test_sets import describe_test_set
from spcl.errors import UserError
from spcl.files import read_json
from spcl.scripts.evaluate_dist import rank_photographs

QUICK = ("image_size=32", "device=cpu", "threads=1")
VIEW = transforms.Compose(
    [transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)
MAPPING = "folder,class\npet,a\npet,d\nwild,c\nwild,e\n"
pytestmark = pytest.mark.usefixtures("working_folder")


def ranks_by_scipy(features):
    distances = np.array([cdist(each, each, "correlation").sum(axis=1) / 2 for each in features])
    return (distances >= distances[:, :1]).sum(axis=1).tolist()


def test_the_photograph_is_right_if_its_mean_centred_cosine_distance_is_the_largest():
    features = 3 + torch.randn(200, 3, 6, generator=torch.Generator().manual_seed(0))
    assert rank_photographs(features).tolist() == ranks_by_scipy(features.numpy())
    assert rank_photographs(torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 1, 0.1]]])).tolist() == [1]


@pytest.mark.parametrize("features", [torch.ones(4), torch.arange(4.0)])
def test_a_network_that_sees_nothing_gets_no_triplet(features):
    assert rank_photographs(features.expand(1, 3, 4)).tolist() == [3]


@torch.no_grad()
def test_dist_needs_no_labels_and_no_head_and_leaves_out_incomplete_triplets():
    network = tiny.classifier()
    network.fc = torch.nn.Identity()
    torch.save(network.state_dict(), "model.pt")
    write_photos(Path("dist"), None, ("original", "set1", "set2"), train=5, val=0)
    Path("dist/set2/4.png").unlink()
    spcl("evaluate", "model.pt", "dist=dist", *QUICK, "--out", "out")
    files = [[f"dist/{folder}/{number}.png" for folder in ("original", "set1", "set2")] for number in range(4)]
    ranks = ranks_by_scipy([network(torch.stack([VIEW(Image.open(file)) for file in each])).numpy() for each in files])
    assert [int(row["rank"]) for row in read_rows("out/models/1-model-pt/dist.csv")] == ranks
    result = read_json(Path("out/models/1-model-pt/dist.json"))
    assert (result["metrics"], result["details"]["incomplete"]) == ({"top1": 25 * ranks.count(1)}, 1)
    assert float(read_rows("out/tables/profile.csv")[0]["DiST"]) == 25 * ranks.count(1)
    shutil.rmtree("dist/set1")
    with pytest.raises(UserError, match="has no set1/"):
        spcl("evaluate", "model.pt", "dist=dist", *QUICK, "--out", "out")


@torch.no_grad()
def test_the_answer_is_the_folder_that_holds_the_highest_logit():
    torch.save((network := tiny.classifier(5)).state_dict(), "model.pt")
    write_photos(Path("animals"), None, ("pet", "wild"), train=6, val=0)

    def answers(mapping):
        Path("animals/classes.csv").write_text(mapping)
        spcl("evaluate", "model.pt", "classes=e,d,c,b,a", "test=animals", *QUICK, "--out", "out")
        return {row["path"]: row["prediction"] for row in read_rows("out/models/1-model-pt/test.csv")}

    found = answers(MAPPING)
    for path, said in found.items():
        e, d, c, _, a = network(VIEW(Image.open(Path("animals", path)))[None])[0]
        assert said == ("pet" if max(a, d) > max(c, e) else "wild")
    swapped = answers("folder,class\nwild,a\nwild,d\npet,c\npet,e\n")
    assert len(found) == 12 and all(swapped[path] != said for path, said in found.items())
    with pytest.raises(UserError, match="has f, which the model's head lacks"):
        answers(f"{MAPPING}wild,f\n")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (MAPPING, None),
        ("\ufeff" + MAPPING.replace("\n", "\r\n").replace(",", "; ").replace("folder", "Folder"), None),
        (f"Our mapping\n\n{MAPPING}pet,a\n,\n", None),
        (f"{MAPPING}wild,a\n", "line 6: give one class"),
        (f"{MAPPING}pets,b\n", "Did you mean 'pet'"),
        ("folder,class\npet,a\n", "no class for wild"),
        ("id,name\n0,pet\n", "no column named folder"),
        ("folder,wnid\npet,a\n", "no column named class"),
    ],
)
def test_classes_csv_as_people_save_it(text, fault):
    write_photos(Path("animals"), None, ("pet", "wild"), train=1, val=0)
    Path("animals/classes.csv").write_text(text, encoding="utf-8")
    if fault:
        with pytest.raises(UserError, match=fault):
            describe_test_set(Path("animals"), "test", Path("digests"), False)
    else:
        mapping = describe_test_set(Path("animals"), "test", Path("digests"), False).mapping
        assert mapping == {"a": "pet", "d": "pet", "c": "wild", "e": "wild"}
