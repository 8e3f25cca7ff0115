"""spcl: data sets × methods × epoch budgets × seeds, from images to one report.

    snakemake --cores all                          the demo
    snakemake --cores all --config images=photos   your own images

config.yaml lists the settings, and docs/design.md says how a study becomes these jobs.
"""

from snakemake.utils import min_version

from spcl.config.stages import ADDED_STAGES, EVALUATION_STAGES, STAGE_VERSIONS
from spcl.runner.workflow import Workflow

min_version("9.27")
pipeline = Workflow(workflow)


rule all:
    """The whole study, up to its report."""
    input:
        report=pipeline.report,


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/silhouettes.smk"
include: "workflow/rules/composites.smk"
include: "workflow/rules/styles.smk"
include: "workflow/rules/pretraining.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/added.smk"


onsuccess:
    pipeline.finish()


onerror:
    pipeline.salvage()
