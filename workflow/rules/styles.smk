rule stylise_images:
    """The held-out images in one painting's style, shared by all methods."""
    input:
        spcl.waits_for("stylise_images"),
    output:
        marker("stylise_images"),
    log:
        log_of("stylise_images"),
    benchmark:
        benchmark_of("stylise_images")
    threads: spcl.cost("stylise_images", "threads")
    resources:
        **resources_of("stylise_images"),
    conda:
        spcl.environment("stylise_images")
    params:
        python=spcl.python(),
    shell:
        CARRY_OUT
