rule import_model:
    """Put the model that the study starts from into the store."""
    output: marker("import_model")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    shell: RUN_JOB


rule pretrain:
    """Train one segment of the training tree. It saves as it goes, and a rerun continues from there."""
    input:
        index=made_by("index_images"),
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
        mask_ranking=made_by("rank_masks"),
        counterfactuals=made_by("make_counterfactuals"),
        init=made_by("import_model"),
        texture_features=made_by("download"),
        parent=made_by("pretrain"),
    output: marker("pretrain")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 1
    shell: RUN_JOB


rule blend_weights:
    """Move the initial model's weights part of the way to the trained ones."""
    input:
        init=made_by("import_model"),
        trained=made_by("pretrain"),
        index=made_by("index_images"),
        images=made_by("pack_images"),
    output: marker("blend_weights")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    shell: RUN_JOB
