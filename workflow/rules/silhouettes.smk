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


# Join the shards, or pack a user's masks; judge them; and compose images through them.
for stage in ("pack_masks", "rank_masks", "make_counterfactuals", "make_cues"):

    rule:
        name:
            stage
        input:
            spcl.waits_for(stage),
        output:
            marker(stage),
        log:
            log_of(stage),
        benchmark:
            benchmark_of(stage)
        threads: spcl.cost(stage, "threads") if stage == "rank_masks" else spcl.all_cores(stage)
        resources:
            **resources_of(stage),
        conda:
            spcl.environment(stage)
        params:
            python=spcl.python(),
        priority: 2  # a fault in a user's files should not wait for training to end
        shell:
            CARRY_OUT
