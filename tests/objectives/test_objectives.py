import json
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from spcl.objectives import kmeans
from spcl.objectives.losses import choose_contrasted, info_nce, proto_nce
from spcl.objectives.prototypes import build_prototypes, from_clustering


def unit(rows, width=8, seed=0):
    return F.normalize(torch.randn(rows, width, generator=torch.Generator().manual_seed(seed)))


def dot(first, second):
    return sum(a * b for a, b in zip(first.tolist(), second.tolist(), strict=True))


def test_info_nce_in_closed_form():
    right, up = torch.tensor([[1.0, 0]]), torch.tensor([[0.0, 1]])
    assert info_nce(right, right, up, 0.5) == pytest.approx(math.log(1 + math.exp(-2)))
    assert info_nce(right, right, right.repeat(7, 1), 0.1) == pytest.approx(math.log(8))


def test_info_nce_equals_a_loop():
    queries, keys, queue = unit(5), unit(5, seed=1), unit(9, seed=2)
    losses = []
    for query, key in zip(queries, keys, strict=True):
        weights = [math.exp(dot(query, other) / 0.2) for other in [key, *queue]]
        losses.append(-math.log(weights[0] / sum(weights)))
    assert info_nce(queries, keys, queue, 0.2) == pytest.approx(np.mean(losses), abs=1e-5)


@pytest.mark.parametrize("negatives", [1, 3, 5, 100])
def test_proto_nce_equals_a_loop_that_counts_each_prototype_once(negatives):
    queries, prototypes, spreads = unit(6), unit(8, seed=1), torch.linspace(0.05, 0.3, 8)
    order, own = [5, 2, 7, 0, 3, 6], [2, 2, 2, 6, 5, 3]  # clusters 1 and 4 are empty
    ranks = torch.tensor([order.index(cluster) if cluster in order else 8 for cluster in range(8)])
    losses = []
    for query, cluster in zip(queries, own, strict=True):
        chosen = [cluster, *[other for other in order if other != cluster][:negatives]]
        weights = [math.exp(dot(query, prototypes[each]) / spreads[each]) for each in chosen]
        losses.append(-math.log(weights[0] / sum(weights)))
    contrasted = choose_contrasted(ranks, ranks < 8, torch.tensor(own), negatives)
    assert proto_nce(queries, prototypes, spreads, torch.tensor(own), contrasted) == pytest.approx(
        np.mean(losses), abs=1e-5
    )


def test_concentrations_equal_a_loop_with_an_empty_and_a_single_cluster():
    embeddings, centroids = unit(30), 0.6 * unit(7, seed=1)
    assignments = [0] * 10 + [1] * 8 + [2] * 6 + [3] * 3 + [4] * 2 + [5]
    spreads = {}
    for cluster in range(5):
        members = [row for row, each in zip(embeddings.tolist(), assignments, strict=True) if each == cluster]
        distances = [math.dist(member, centroids[cluster].tolist()) for member in members]
        spreads[cluster] = np.mean(distances) / math.log(len(members) + 10)
    spreads = np.array([spreads.get(cluster, max(spreads.values())) for cluster in range(7)])
    spreads = spreads.clip(*np.percentile(spreads, [10, 90]))
    found = from_clustering(embeddings, centroids, torch.tensor(assignments), 0.1, 10)
    assert found.concentrations.tolist() == pytest.approx(0.1 * spreads / spreads.mean(), abs=1e-6)
    assert found.sizes.tolist() == [10, 8, 6, 3, 2, 1, 0]
    torch.testing.assert_close(found.vectors, centroids / 0.6)


def test_identical_embeddings_never_give_a_concentration_near_zero():
    embeddings = torch.cat([unit(4).repeat(10, 1), unit(20, seed=1)])
    assert build_prototypes(embeddings, 8, 0.1, 10, seed=0).concentrations.min() >= 0.01 - 1e-9


def test_the_reference_codes_answers(shared):
    known = json.loads((shared / "reference" / "pcl_vectors.json").read_text())
    raw = torch.tensor(known["queries"], requires_grad=True)
    queries, terms = F.normalize(raw), []
    for each in known["clusterings"]:
        clustering = (
            torch.tensor(known["embeddings"]),
            torch.tensor(each["centroids"]),
            torch.tensor(each["assignments"]),
        )
        found = from_clustering(*clustering, known["temperature"], known["alpha"])
        np.testing.assert_allclose(found.concentrations, each["concentrations"], atol=1e-4)
        np.testing.assert_allclose(found.vectors, each["prototypes"], atol=1e-4)
        terms.append(proto_nce(queries, found.vectors, found.concentrations, found.assignments[known["batch_indices"]]))
        assert terms[-1].item() == pytest.approx(each["proto_nce"], abs=1e-4)
    instance = info_nce(queries, torch.tensor(known["keys"]), torch.tensor(known["queue"]), known["temperature"])
    total = instance + sum(terms) / len(terms)
    total.backward()
    assert [instance.item(), total.item()] == pytest.approx([known["info_nce"], known["total_loss"]], abs=1e-4)
    np.testing.assert_allclose(raw.grad, known["gradient"], atol=1e-4)


@pytest.mark.parametrize(("count", "copies"), [(10, 0), (100, 0), (900, 0), (100, 500)])
def test_torch_kmeans_is_within_two_percent_of_faiss(count, copies):
    points = F.normalize(unit(40, 16)[torch.arange(1500) % 40] + 0.6 * unit(1500, 16, seed=1))
    points[:copies] = points[0]  # as blank silhouettes are, which empties clusters

    def error(method):
        centroids, assignments = method(points, count, seed=0)
        distances = torch.cdist(points.double(), centroids.double())
        torch.testing.assert_close(distances[torch.arange(1500), assignments], distances.amin(1), atol=2e-3, rtol=0)
        return distances.amin(1).square().sum().item()

    assert error(kmeans.torch_kmeans) <= 1.02 * error(kmeans.kmeans)
