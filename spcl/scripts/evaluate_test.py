"""Score a model on labelled sets: by its own head where that knows a set's classes, and else by the linear probe."""

from typing import Any

import numpy as np
import torch

from spcl.datasets.test_sets import HELD_OUT
from spcl.evaluations.test import BY_HEAD, BY_PROBE, SUBSET, LabelledSets
from spcl.files import write_csv
from spcl.models.history import read_history
from spcl.packs.originals import read_index
from spcl.packs.packed import read_pack
from spcl.scoring.frozen_model import LOGITS, load_model
from spcl.scoring.leaks import find_leaks, find_test_leaks
from spcl.scoring.linear import load_classifier
from spcl.scoring.predictions import packs_of, predict_test_set
from spcl.scoring.scores import Scores
from spcl.scoring.summary import summarise
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    inputs, scores = task.inputs, Scores({})
    all_rows, sets = [], {}
    own_classes = read_history(inputs["encoder"]).classes
    for name, folder in packs_of(inputs).items():
        pack = read_pack(folder)
        is_own = name not in task.settings["probed"]
        model = load_model(task, with_own_head=is_own)
        is_stored = name == HELD_OUT and "val_features" in inputs
        logits = torch.from_numpy(np.load(inputs["val_features"] / LOGITS)) if is_stored else model.features(pack)
        classes = own_classes
        if not is_own:
            logits = load_classifier(inputs["linear"], model.device)(logits)
            classes = read_index(inputs["index"]).classes
        rows, among = predict_test_set(logits, classes, folder)
        leaks = find_leaks(inputs["index"], inputs["encoder"]) if name == HELD_OUT else find_test_leaks(folder, inputs)
        rows = [{"set": name, **row} for row in rows]
        scores.add(leaks.score(rows, lambda some: Scores.of(LabelledSets().measure(some, {}))))
        all_rows += rows
        sets[name] = {"images": len(rows), "head": BY_HEAD if is_own else BY_PROBE, "among": among}
        sets[name] |= {"subset": len({row["label"] for row in rows})} if f"{SUBSET}rank" in rows[0] else {}
    write_csv(task.out / "result.csv", all_rows)
    return summarise(task, scores, sets=sets)
