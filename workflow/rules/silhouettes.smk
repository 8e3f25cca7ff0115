rule extract_silhouettes:
    """One shard of a model's masks."""
    input:
        spcl.waits_for("extract_silhouettes"),
    output:
        marker("extract_silhouettes"),
    log:
        log_of("extract_silhouettes"),
    benchmark:
        benchmark_of("extract_silhouettes")
    threads: spcl.cost("extract_silhouettes", "threads")
    resources:
        **resources_of("extract_silhouettes"),
    conda:
        spcl.environment("extract_silhouettes")
    params:
        python=spcl.python(),
    shell:
        CARRY_OUT


rule pack_masks:
    """Join the shards, or pack a user's masks."""
    input:
        spcl.waits_for("pack_masks"),
    output:
        marker("pack_masks"),
    log:
        log_of("pack_masks"),
    benchmark:
        benchmark_of("pack_masks")
    threads: spcl.all_cores("pack_masks")
    resources:
        **resources_of("pack_masks"),
    conda:
        spcl.environment("pack_masks")
    params:
        python=spcl.python(),
    shell:
        CARRY_OUT
