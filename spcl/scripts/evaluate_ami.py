"""Compare each epoch's clusters with the classes."""

from typing import Any

from spcl.data.packed import read_manifest
from spcl.evaluation.ami import ami_by_epoch
from spcl.files import write_csv
from spcl.store.entries import read_record
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    rows = list(ami_by_epoch(task.inputs["encoder"], read_manifest(task.inputs["train"]).labels))
    write_csv(task.out / "result.csv", rows)
    latest = {f"{row['clustered'].replace(' ', '_')}_k{row['clusters']}": row["ami"] for row in rows}
    return {"metrics": latest, "collapsed": read_record(task.inputs["encoder"])["summary"]["collapsed"]}
