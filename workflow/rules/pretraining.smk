rule pretrain:
    """One stretch of the training tree. It saves as it goes, and a rerun continues from there."""
    input:
        spcl.waits_for("pretrain"),
    output:
        marker("pretrain"),
    log:
        log_of("pretrain"),
    benchmark:
        benchmark_of("pretrain")
    threads: spcl.cost("pretrain", "threads")
    resources:
        **resources_of("pretrain"),
    conda:
        spcl.environment("pretrain")
    params:
        python=spcl.python(),
    priority: 1
    shell:
        CARRY_OUT
