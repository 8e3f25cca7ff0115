"""With many clusters, k-means skips the centroids that have not moved, and still gives faiss's answer."""

import faiss
import pytest
import torch
from torch.nn import functional as F

from spcl.objectives import kmeans


@pytest.mark.parametrize(("count", "iterations", "copies"), [(40, 20, 0), (40, 4, 0), (700, 20, 0), (300, 20, 500)])
def test_the_centroids_are_faisss(count, iterations, copies, monkeypatch):
    """A fit that is cut short, one with many points alone, and one in which clusters keep becoming empty."""
    monkeypatch.setattr(kmeans, "MANY_CLUSTERS", 2)
    monkeypatch.setattr(kmeans, "ITERATIONS", iterations)
    points = F.normalize(torch.randn(1000, 32, generator=torch.Generator().manual_seed(0)))
    points[:copies] = points[-1]
    finish, finished = kmeans._finish_fit, []
    monkeypatch.setattr(kmeans, "_finish_fit", lambda *given: finished.append(finish(*given)) or finished[-1])
    expected = faiss.Kmeans(32, count, niter=iterations, nredo=5, seed=3, min_points_per_centroid=1)
    expected.train(points.numpy())
    torch.testing.assert_close(kmeans.kmeans(points, count, 3)[0], torch.from_numpy(expected.centroids))
    assert len(finished) == 5 and (None in finished) == bool(copies)
