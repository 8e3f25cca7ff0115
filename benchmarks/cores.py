"""How long ready jobs waited beside a free core: python -m benchmarks.cores results/STUDY CORES

It reads the records of a study that ran once, on one machine, with --cores CORES.
"""

import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from spcl.files import read_json
from spcl.paths import JOBS
from spcl.store.entries import Entry


class Ran(NamedTuple):
    name: str
    ready: float
    start: float
    end: float
    threads: int


def read_jobs(study):
    for marker in (study / JOBS).glob("*/*.done"):
        file, stage = marker.with_suffix(".json"), marker.parent.name
        spec = read_json(file) if file.exists() else {}
        timing = study / "logs" / stage / marker.with_suffix(".tsv").name
        if spec.get("waits_for") and timing.exists():
            record = Entry(Path(spec["store"]), stage, spec["key"]).require()["jobs"][-1]
            ready = max((study.parents[1] / each).stat().st_mtime for each in spec["waits_for"])
            end, seconds = marker.stat().st_mtime, float(timing.read_text().splitlines()[1].split()[0])
            yield Ran(f"{stage} {spec['label']}", ready, end - seconds, end, record["hardware"]["threads"])


def wait_of(job, jobs, cores):
    changes = {each for other in jobs for each in (other.start, other.end) if job.ready < each < job.start}
    spans = pairwise(sorted({job.ready, max(job.ready, job.start), *changes}))
    return sum(b - a for a, b in spans if sum(each.threads for each in jobs if each.start <= a < each.end) < cores)


if __name__ == "__main__":
    jobs = list(read_jobs(Path(sys.argv[1]).absolute()))
    for seconds, name in sorted(((wait_of(job, jobs, int(sys.argv[2])), job.name) for job in jobs), reverse=True)[:5]:
        print(f"{seconds:8.1f} s  {name}")
