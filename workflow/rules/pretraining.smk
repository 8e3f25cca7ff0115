rule pretrain:
    """Train one segment of the training tree. It saves as it goes, and a rerun continues from there."""
    input:
        index=made_by("index_images"),
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
        mask_ranking=made_by("rank_masks"),
        counterfactuals=made_by("make_counterfactuals"),
        parent=made_by("pretrain"),
    output: marker("pretrain")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 1
    shell: RUN_JOB
