rule stylise_images:
    """Repaint the held-out images in one painting's style. All methods are scored on the same ones."""
    input:
        images=made_by("pack_views"),
        painting_and_weights=made_by("download"),
    output: marker("stylise_images")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    shell: RUN_JOB
