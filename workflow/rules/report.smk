rule collect_samples:
    """Pictures and facts of a data set."""
    input:
        spcl.waits_for("collect_samples"),
    output:
        marker("collect_samples"),
    log:
        log_of("collect_samples"),
    benchmark:
        benchmark_of("collect_samples")
    threads: spcl.cost("collect_samples", "threads")
    resources:
        **resources_of("collect_samples"),
    conda:
        spcl.environment("collect_samples")
    params:
        python=spcl.python(),
    shell:
        CARRY_OUT


rule update_study:
    """Once the inputs have passed their checks, move results of other settings to previous/, and save the new ones."""
    input:
        spcl.waits_for("update_study"),
    output:
        marker("update_study"),
    log:
        log_of("update_study"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        python=spcl.python(in_environment=False),
    priority: 2
    shell:
        CARRY_OUT


# Snakemake would delete these rules' outputs before their jobs start, and update() tells it not to.
rule publish_result:
    """Copy a result from the store into the study."""
    input:
        spcl.waits_for("publish_result"),
    output:
        update("results/{study}/{job}.json"),
    log:
        "results/{study}/logs/publish_result/{job}.log",
    wildcard_constraints:
        job=r"(cells|data)/.+",
    localrule: True
    threads: 1
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        python=spcl.python(in_environment=False),
    shell:
        "{params.python} -m spcl.scripts results/{wildcards.study}/.jobs/publish_result/{wildcards.job}.json --log {log}"


rule write_table:
    """One table, from only the cells that it needs."""
    input:
        spcl.waits_for("write_exhibit", "tables/"),
    output:
        update(multiext("results/{study}/tables/{job}", ".csv", ".md", ".tex")),
    log:
        "results/{study}/logs/write_table/{job}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        python=spcl.python(in_environment=False),
    shell:
        "{params.python} -m spcl.scripts results/{wildcards.study}/.jobs/write_exhibit/tables/{wildcards.job}.json --log {log}"


rule draw_figure:
    """One figure, from only the cells that it needs."""
    input:
        spcl.waits_for("write_exhibit", "figures/"),
    output:
        update(multiext("results/{study}/figures/{job}", ".png", ".pdf")),
    log:
        "results/{study}/logs/draw_figure/{job}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        python=spcl.python(in_environment=False),
    shell:
        "{params.python} -m spcl.scripts results/{wildcards.study}/.jobs/write_exhibit/figures/{wildcards.job}.json --log {log}"


rule write_report:
    """The page and metrics.csv. It writes every table and figure on the way."""
    input:
        spcl.waits_for("write_exhibit"),
    output:
        page=update("results/{study}/report.html"),
        metrics=update("results/{study}/metrics.csv"),
    log:
        "results/{study}/logs/write_report.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        python=spcl.python(in_environment=False),
    shell:
        "{params.python} -m spcl.scripts results/{wildcards.study}/.jobs/write_exhibit/report.json --log {log}"
