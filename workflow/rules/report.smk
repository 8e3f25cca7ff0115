rule collect_samples:
    """Gather pictures and facts of a data set for the report."""
    input:
        index=made_by("index_images"),
        images=made_by("pack_images", "pack_views"),
        masks=made_by("pack_masks"),
        styled=made_by("stylise_images"),
    output: marker("collect_samples")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 2
    shell: RUN_JOB


rule update_study:
    """Once the inputs have passed their checks, move results of other settings to previous/, and save the new ones."""
    input:
        checks=made_by(*STAGE_VERSIONS),
    output: marker("update_study")
    log: LOG
    localrule: True
    resources: mem_mb=2000, runtime=15
    conda: pipeline.environment
    priority: 2
    shell: RUN_JOB


RESULTS = {
    "training": made_by("pretrain"),
    "scores": made_by(*EVALUATION_STAGES),
    "samples": made_by("collect_samples", "rank_masks", "make_counterfactuals", "make_cues", *ADDED_STAGES),
    "study": made_by("update_study"),
}


# Snakemake would delete the outputs below before their jobs start, and update() tells it not to.
rule write_report:
    """Write report.html and metrics.csv, and every table and figure on the way."""
    input: **RESULTS
    output:
        page=update("results/{study}/report.html"),
        metrics=update("results/{study}/metrics.csv"),
    log: "results/{study}/logs/write_report.log"
    localrule: True
    resources: mem_mb=2000, runtime=15
    conda: pipeline.environment
    shell: run_script("results/{wildcards.study}/.jobs/write_report/report.json")


rule write_table:
    """Write one table that is named as a target, from only the cells that it needs."""
    input: **RESULTS
    output: update(multiext("results/{study}/{job,tables/[^/]+}", ".csv", ".md", ".tex"))
    log: "results/{study}/logs/{job}.log"
    localrule: True
    resources: mem_mb=2000, runtime=15
    conda: pipeline.environment
    shell: run_script("results/{wildcards.study}/.jobs/write_report/{wildcards.job}.json")


rule draw_figure:
    """Write one figure that is named as a target, from only the cells that it needs."""
    input: **RESULTS
    output: update(multiext("results/{study}/{job,figures/[^/]+}", ".png", ".pdf"))
    log: "results/{study}/logs/{job}.log"
    localrule: True
    resources: mem_mb=2000, runtime=15
    conda: pipeline.environment
    shell: run_script("results/{wildcards.study}/.jobs/write_report/{wildcards.job}.json")


rule named_result:
    """Let one result be named as a target. Like `all`, this runs nothing: the job that it waits for writes the file."""
    input: **RESULTS
    output: update("results/{study}/{job,(cells|data)/.+}.json")
    localrule: True
