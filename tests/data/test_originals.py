"""A job that reads a data set's own files follows the rows of the pack that it is given."""

from dataclasses import asdict

import pytest
from miniatures import plan, run_job, write_photos

from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.packs.originals import open_originals
from spcl.packs.packed import read_manifest
from spcl.packs.transform import Transform
from spcl.store.tasks import Task


def test_only_a_sample_may_lack_some_of_its_split(tmp_path):
    jobs, store = plan(images=str(write_photos(tmp_path / "photos"))), tmp_path / "store"

    def paths_for(pack):
        task = Task({}, jobs.index.options, {"index": run_job(jobs.index, store), "val": pack}, tmp_path)
        return [record.path for record in open_originals(task, "val").records]

    sample, whole = (run_job(jobs.views("val", asdict(Transform(16)), most), store) for most in (4, None))
    assert paths_for(sample) == read_manifest(sample).paths == paths_for(whole)[:4]
    write_json(whole / "manifest.json", read_json(sample / "manifest.json"))
    with pytest.raises(UserError, match="holds other images"):
        paths_for(whole)
