"""Run a comparison's jobs, the quick scores first, and print each score as it arrives."""

from collections.abc import Iterator

from spcl.evaluations.base import find_evaluation
from spcl.evaluations.shown import in_words
from spcl.jobs.sample import WAY_OUT, Sample
from spcl.outputs.cells import TRAINING
from spcl.plan.comparison import Comparison
from spcl.report.folder import Row
from spcl.report.score import Score, stored_scores
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.store.jobs import Job, upstream

CHECKS = ("download", "index_images", "pack_ood", "pack_test", "import_model")  # they find faults in a user's files


def run_comparison(comparison: Comparison) -> None:
    settings, source = comparison.settings, comparison.source
    if source and (sample := Sample.of(source, settings).description):
        print(f"{source.name} is {sample}. {WAY_OUT}", flush=True)
    results = [
        (model.name, name, job)
        for model, row in zip(comparison.models, comparison.rows, strict=True)
        for name, job in row.results.items()
    ]
    checks = [job for job in comparison.jobs.values() if job.stage in CHECKS]
    if any(job.stage == "pretrain" for job in comparison.jobs.values()):  # it is long, so it waits for these
        checks += comparison.pictures.values()
    done: set[str] = set()

    def run(*wanted: Job) -> None:
        run_jobs(wanted, settings.store, settings.threads, done)
        done.update(upstream(wanted))

    run(*checks)
    for model, name, job in sorted(results, key=lambda each: _order(each[1])):
        run(job)
        for line in _describe(model, name, Entry(settings.store, job.stage, job.key)) if name != TRAINING else ():
            print(line, flush=True)
    run(*comparison.results.values())


def _order(name: str) -> int:
    return 0 if name == TRAINING else find_evaluation(name).order


def _describe(model: str, name: str, entry: Entry) -> Iterator[str]:
    """A line for each headline, from the store's entry, since the report's folder is not written yet."""
    record, evaluation = entry.require(), find_evaluation(name)
    summary = record["summary"]
    row = Row("", model, 0, planned={name: {0: ""}}, heading={}, label=model, name=model, tag="")
    result = {"metrics": summary["metrics"], "details": summary, "provenance": record}
    row.results[name] = {0: result | {"file": entry.folder / "result.json"}}
    scores = {score.metric: score for score in stored_scores(row, evaluation)}
    for headline in (each for each in evaluation.headlines_of(summary) if each.metric in scores):
        score = scores[headline.metric]
        line = f"{model}: {headline.title} {_text(score)}"
        line += f", by {in_words(score.answered_by)}" if score.estimate else ""
        line += f", among {score.choices}" if score.choices else ""
        if score.inflated:
            line += ", which may be inflated"
            line += f"; without leaks {_text(score.unleaked)}" if score.unleaked else ""
        yield line


def _text(score: Score) -> str:
    return score.estimate.whole_text() if score.estimate else "withheld"
