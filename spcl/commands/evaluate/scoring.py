"""Run a comparison's jobs, the quick scores first, and print each score as it arrives."""

from collections.abc import Iterator

from spcl.evaluation.scores import UNLEAKED
from spcl.evaluations.base import find_evaluation
from spcl.files import read_csv
from spcl.outputs.cells import TRAINING
from spcl.plan.comparison import Comparison
from spcl.plan.sample import WAY_OUT, Sample
from spcl.report.classifiers import answered_by, in_words
from spcl.report.estimates import Estimate, Measurement
from spcl.report.headlines import headlines_of
from spcl.report.outcomes import measure
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from spcl.store.jobs import Job, upstream

CHECKS = ("download", "index_images", "pack_ood", "pack_test", "import_model")  # they find faults in a user's files


def score(comparison: Comparison) -> None:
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
    for model, name, job in sorted(results, key=lambda each: _turn(each[1])):
        run(job)
        for line in _describe(model, name, Entry(settings.store, job.stage, job.key)):
            print(line, flush=True)
    run(*comparison.pictures.values())


def _turn(name: str) -> int:
    return 0 if name == TRAINING else find_evaluation(name).turn


def _describe(model: str, evaluation: str, entry: Entry) -> Iterator[str]:
    record = entry.require()
    summary = record["summary"]
    if not (headlines := [each for each in headlines_of(evaluation, summary) if each.metric in summary["metrics"]]):
        return
    result = {"metrics": summary["metrics"], "details": summary, "provenance": record}
    measured = measure(evaluation, result, read_csv(entry.folder / "result.csv"), {})

    def text(metric: str) -> str:
        if (value := summary["metrics"][metric]) is None:
            return "withheld"
        return Estimate(value, interval=measured.get(metric, Measurement(value)).interval).whole_text()

    among = f", among {len(summary['categories'])} categories" if "categories" in summary else ""
    for title, _, _, metric in headlines:
        classifier = in_words(answered_by(evaluation, result, metric))
        line = f"{model}: {title} {text(metric)}, by {classifier}{among}"
        if summary["metrics"][metric] is not None and any(metric in each for each in summary["flags"].values()):
            line += ", which may be inflated"
            line += f"; without leaks {text(UNLEAKED + metric)}" if UNLEAKED + metric in summary["metrics"] else ""
        yield line
