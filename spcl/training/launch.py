"""Training in several processes. Run as a module, by torchrun, this is one of them."""

import logging
import os
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from spcl.devices import claim_device, claim_gpus, uses_gpu
from spcl.errors import UserError, describe_failure
from spcl.files import read_json, write_json
from spcl.study.jobs import Task
from spcl.training.processes import Processes
from spcl.training.stretch import train_stretch

ORDER, OUTCOME = ".order.json", ".outcome.json"
log = logging.getLogger("spcl")


def launch(task: Task, count: int) -> dict[str, Any]:
    gpus = claim_gpus(count) if uses_gpu(task.options["device"]) else []
    if not gpus and task.options["device"] != "cpu":
        raise UserError(f"gpus={count}, but torch sees no GPU here. Set gpus=1, or device=cpu for {count} processes.")
    files = [handler.baseFilename for handler in logging.root.handlers if isinstance(handler, logging.FileHandler)]
    paths = {"inputs": {role: str(path) for role, path in task.inputs.items()}, "out": str(task.out)}
    write_json(task.out / ORDER, {"task": asdict(task) | paths, "gpus": gpus, "owner": os.getpid(), "logs": files})
    (task.out / OUTCOME).unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    torchrun = subprocess.Popen([*command, f"--nproc-per-node={count}", "-m", __name__, task.out / ORDER])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: torchrun.terminate())
    status = torchrun.wait()
    outcome = read_json(task.out / OUTCOME) if (task.out / OUTCOME).exists() else {}
    if status or "error" in outcome:
        raise UserError(
            outcome.get("error", f"A training process failed with status {status}; its traceback is above.")
        )
    return outcome


def _work(order: dict[str, Any]) -> None:
    saved, rank = order["task"], int(os.environ["LOCAL_RANK"])
    inputs = {role: Path(path) for role, path in saved["inputs"].items()}
    task = Task(saved["settings"], saved["options"], inputs, Path(saved["out"]))
    device = claim_device("cpu", max(1, task.options["threads"] // int(os.environ["WORLD_SIZE"])))
    if order["gpus"]:  # the job's first process holds their locks
        device = torch.device("cuda", order["gpus"][rank])
        torch.cuda.set_device(device)
    processes = Processes.join(device)
    if processes.leads:
        handlers: list[logging.Handler] = [logging.StreamHandler(), *map(logging.FileHandler, order["logs"])]
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", handlers=handlers)
        log.setLevel(logging.INFO)
    try:
        outcome = train_stretch(task, device, processes, abandoned=lambda: not _is_alive(order["owner"]))
        outcome["gpus"] = [torch.cuda.get_device_name(index) for index in order["gpus"]]
    except (UserError, OSError) as error:
        outcome = {"error": describe_failure(error)}
    if processes.leads:
        write_json(task.out / OUTCOME, outcome)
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
