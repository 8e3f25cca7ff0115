"""The GPU path. These need torch and the usual scientific packages, and neither Snakemake nor faiss."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from sklearn.cluster import KMeans
from torch.nn import functional as F

from spcl.devices import choose_dtype
from spcl.models.pretrained import blend
from spcl.objectives.kmeans import kmeans
from spcl.packs.batches import Batches
from spcl.packs.packed import Pack, shrink_to_area
from spcl.packs.splits import read_set_aside
from spcl.packs.transform import Transform
from spcl.scoring.fidelity import HeldOut
from spcl.scoring.frozen_model import FrozenModel, load_network
from spcl.scoring.linear import fit_sgd
from spcl.scripts.evaluate_knn import vote

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]
GPU = torch.device("cuda")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("flattened", [False, True])
def test_views_are_the_cpus(compiled, flattened):
    views, pack = tiny.trainer().learner.views, tiny.packs()["images"]
    if flattened:
        pack = Pack(
            replace(pack.manifest, shapes=shrink_to_area(pack.manifest.sizes, 32)), pack.pixels.reshape(50, 3, -1)
        )
    inputs = [
        torch.from_numpy(each)
        for each in (pack.pixels, views.draw(pack.manifest.sizes, pack.shapes, np.random.default_rng(0)))
    ]
    make = torch.compile(views.make, fullgraph=True) if compiled else views.make
    torch.testing.assert_close(make(*(each.to(GPU) for each in inputs)).cpu(), views.make(*inputs), atol=1e-3, rtol=0)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_gives_the_cpus_gradients_and_statistics(compiled, monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    found = tiny.first_step(tiny.trainer(device="cuda", compile=compiled), "moco")
    tiny.assert_same_step(found, tiny.first_step(tiny.trainer(), "moco"), 0.02)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_an_epoch_gives_the_cpus_loss(precision, compiled):
    torch.compiler.reset()
    on_gpu = tiny.train(tiny.trainer(device="cuda", precision=precision, compile=compiled, lr=1e-4), "moco")
    assert on_gpu.log[0]["loss"] == pytest.approx(tiny.train(tiny.trainer(lr=1e-4), "moco").log[0]["loss"], rel=0.05)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_step_never_waits_for_the_device(precision, compiled):
    torch.compiler.reset()
    trainer = tiny.train(tiny.trainer(device="cuda", precision=precision, compile=compiled), "spcl")
    steps = trainer.run_epoch("spcl")
    next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        next(steps)
        assert next(steps).steps_done == 2
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("phase", ["simclr-shapeaug", "supcon-background", "supervised-counterfactual"])
def test_the_other_learners_give_the_cpus_loss(phase, compiled):
    torch.compiler.reset()
    keys = {"optimiser": "adam", "lr": 1e-6}
    on_gpu = tiny.train(tiny.any_trainer(phase, device="cuda", compile=compiled, **keys), phase)
    assert on_gpu.log[0]["loss"] == pytest.approx(
        tiny.train(tiny.any_trainer(phase, **keys), phase).log[0]["loss"], rel=0.02
    )


def test_training_resumes_in_the_middle_of_an_epoch(tmp_path):
    first, second = (tiny.trainer(device="cuda", lr=1e-4) for _ in range(2))
    steps = first.run_epoch("spcl-box")
    next(steps), next(steps)
    first.save(tmp_path / "state")
    list(steps)
    second.load(tmp_path / "state")
    assert tiny.train(second, "spcl-box").log[0]["loss"] == pytest.approx(first.log[0]["loss"], rel=1e-3)


def test_streamed_batches_equal_resident_ones():
    pack = tiny.packs()["images"]
    for resident in (True, False):
        pixels = torch.cat([batch for _, batch in Batches(pack, GPU, resident).in_order(7)])
        assert pixels.is_cuda and np.array_equal(pixels.cpu(), pack.pixels)


def test_kmeans_stays_on_the_device_and_is_as_good_as_scikit_learns():
    points = F.normalize(torch.randn(3000, 16, generator=torch.Generator().manual_seed(0)))
    centroids, assignments = kmeans(points.to(GPU), 100, seed=0)
    error = (points.to(GPU) - centroids[assignments]).square().sum().item()
    assert error <= 1.02 * KMeans(100, init="random", n_init=5, max_iter=20, random_state=0).fit(points).inertia_


def test_probes_run_on_the_device(tmp_path):
    backbone, pack = tiny.trainer(device="cuda").learner.query_encoder.backbone.eval(), tiny.packs()["images"]
    model, labels = FrozenModel(backbone, Transform(24), GPU), torch.from_numpy(pack.manifest.labels).to(GPU)
    features = model.features(pack)
    assert choose_dtype("auto", GPU) != torch.float32
    assert (vote(features, labels, features, 3, 1).argmax(1) == labels).float().mean() > 0.9
    assert fit_sgd(model, pack, 1, 0.1, 16, 0, tmp_path / "state")(features).isfinite().all()


def test_distil_learns_as_on_the_cpu(tmp_path):
    cpu, gpu = (tiny.train(tiny.finetuner(tmp_path, device=device), "distil") for device in ("cpu", "cuda"))
    assert gpu.log[0]["loss"] == pytest.approx(cpu.log[0]["loss"], rel=0.1)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("phase", ["simclr-shape", "byol-shape", "dino-shape"])
def test_the_added_terms_and_the_teachers_give_the_cpus_loss(phase, compiled):
    torch.compiler.reset()
    keys = {"optimiser": "soap", "lr": 1e-6, "mask_weight": 1.0, "colour_weight": 1.0}
    on_gpu, on_cpu = (
        tiny.trainer(phase=phase, device="cuda", compile=compiled, **keys),
        tiny.trainer(phase=phase, **keys),
    )
    found, expected = (tiny.train(each, phase, phase).log[1] for each in (on_gpu, on_cpu))
    for term in ("mask_loss", "colour_loss"):
        assert found[term] == pytest.approx(expected[term], rel=0.02)
    assert found["loss"] == pytest.approx(expected["loss"], rel=0.2)  # its k-means finds other clusters


def test_a_transformer_trains_with_dino():
    pytest.importorskip("timm")
    gpu, cpu = (tiny.train(tiny.trainer(phase="dino", device=each, **tiny.VIT), "dino") for each in ("cuda", "cpu"))
    assert gpu.log[0]["loss"] == pytest.approx(cpu.log[0]["loss"], rel=0.05)


def test_a_compiled_resnet_has_the_eager_gradients_on_maps_of_odd_sizes(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    steps = (
        tiny.first_step(tiny.trainer(device="cuda", compile=each, **tiny.ODD_RESNET), "moco") for each in (True, False)
    )
    tiny.assert_same_step(*steps, 0.02)


def test_a_pack_moves_to_the_gpu_after_the_first_epoch():
    trainer = tiny.trainer(device="cuda")
    assert trainer.packs["images"]._resident is None and tiny.train(trainer, "moco").packs["images"]._resident.is_cuda


def finetune_on(device, folder):
    """What `spcl finetune` computes: the trained weights' features at a blend, and the accuracy that it loses."""
    trainer = tiny.train(tiny.finetuner(folder, device=device), "distil", "distil")
    initial, pack = load_network(folder, trainer.device), tiny.packs()["images"]
    blended = blend(initial, trainer.objective.backbone, 0.75)
    features = FrozenModel(blended, Transform(24), trainer.device).features(pack)
    held_out = HeldOut(pack, read_set_aside(folder), initial, 24, trainer.device)
    return features.cpu(), held_out.loss_of(blended).mean().item()


def test_finetune_blends_and_scores_as_on_the_cpu(tmp_path):
    (expected, expected_loss), (found, loss) = (finetune_on(device, tmp_path) for device in ("cpu", "cuda"))
    assert (found - expected).norm() < 0.1 * expected.norm() and loss == pytest.approx(expected_loss, abs=1)
