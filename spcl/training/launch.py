"""Training in several processes. torchrun runs this module as each worker."""

import logging
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from spcl.devices import claim_device, claim_gpus, open_gpu, uses_gpu
from spcl.errors import UserError, describe_failure
from spcl.files import read_json, write_json
from spcl.store.tasks import Task
from spcl.training.processes import Processes
from spcl.training.segment import train_segment

SPEC, SUMMARY = ".spec.json", ".summary.json"
log = logging.getLogger("spcl")


def launch(task: Task, count: int) -> dict[str, Any]:
    gpus = claim_gpus(count) if uses_gpu(task.options["device"]) else []
    if not gpus and task.options["device"] != "cpu":
        raise UserError(f"gpus={count}, but torch sees no GPU here. Set gpus=1, or device=cpu for {count} processes.")
    files = [handler.baseFilename for handler in logging.root.handlers if isinstance(handler, logging.FileHandler)]
    paths = {"inputs": {role: str(path) for role, path in task.inputs.items()}, "out": str(task.out)}
    write_json(task.out / SPEC, {"task": vars(task) | paths, "gpus": gpus, "owner": os.getpid(), "logs": files})
    (task.out / SUMMARY).unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    torchrun = subprocess.Popen([*command, f"--nproc-per-node={count}", "-m", __name__, task.out / SPEC])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: torchrun.terminate())
    if torchrun.wait() or not (task.out / SUMMARY).exists():
        raise UserError("The training processes stopped, for the reason above. Run again to continue.")
    return read_json(task.out / SUMMARY)


def _work(spec: dict[str, Any]) -> None:
    saved = spec["task"]
    inputs = {role: Path(path) for role, path in saved["inputs"].items()}
    task = Task(saved["settings"], saved["options"], inputs, Path(saved["out"]))
    device = claim_device("cpu", max(1, task.options["threads"] // int(os.environ["WORLD_SIZE"])))
    if spec["gpus"]:  # the job's first process holds their locks
        device = torch.device("cuda", spec["gpus"][int(os.environ["LOCAL_RANK"])])
    handlers: list[logging.Handler] = [logging.StreamHandler(), *map(logging.FileHandler, spec["logs"])]
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", handlers=handlers)
    try:
        if spec["gpus"]:
            open_gpu(device.index)
        processes = Processes.join(device)
        log.setLevel(logging.INFO if processes.leads else logging.ERROR)
        summary = train_segment(task, device, processes, abandoned=lambda: not _is_alive(spec["owner"]))
        if processes.leads:
            names = [torch.cuda.get_device_name(index) for index in spec["gpus"]]
            write_json(task.out / SUMMARY, summary | {"gpus": names})
    except (UserError, OSError) as error:
        log.error(describe_failure(error))
        os._exit(1)  # an orderly exit would wait for the others, which may be waiting for this one
    torch.distributed.destroy_process_group()


def _is_alive(process: int) -> bool:
    """The job's lock dies with its first process, and the others must not train on without it."""
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


if __name__ == "__main__":
    _work(read_json(Path(sys.argv[1])))
