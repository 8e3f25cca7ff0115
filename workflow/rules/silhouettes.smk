rule extract_silhouettes:
    """Run a silhouette backend on one shard of a split."""
    input:
        files_and_weights=made_by("download", "generate_shapes"),
        index=made_by("index_images"),
        images=made_by("pack_images", "pack_views"),
    output: marker("extract_silhouettes")
    log: LOG
    benchmark: BENCHMARK
    threads: spcl.cost("threads")
    resources: **RESOURCES
    conda: spcl.environment
    shell: RUN_JOB


# The rest have priority over training, so that a fault in a user's masks shows early.
rule pack_masks:
    """Join a backend's shards, or decode the data set's own masks."""
    input:
        files=made_by("download", "generate_shapes"),
        index=made_by("index_images"),
        images=made_by("pack_images", "pack_views"),
        shards=made_by("extract_silhouettes"),
    output: marker("pack_masks")
    log: LOG
    benchmark: BENCHMARK
    threads: spcl.all_cores
    resources: **RESOURCES
    conda: spcl.environment
    priority: 2
    shell: RUN_JOB


rule rank_masks:
    """Rank the training images' masks by how uncertain they look."""
    input:
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
    output: marker("rank_masks")
    log: LOG
    benchmark: BENCHMARK
    threads: spcl.cost("threads")
    resources: **RESOURCES
    conda: spcl.environment
    priority: 2
    shell: RUN_JOB


rule make_counterfactuals:
    """Compose training images from other classes' textures and backgrounds, or pack CGN's."""
    input:
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
    output: marker("make_counterfactuals")
    log: LOG
    benchmark: BENCHMARK
    threads: spcl.all_cores
    resources: **RESOURCES
    conda: spcl.environment
    priority: 2
    shell: RUN_JOB


rule make_cues:
    """Make cue conflicts, and versions of the held-out images with one cue kept or removed."""
    input:
        images=made_by("pack_views"),
        masks=made_by("pack_masks"),
    output: marker("make_cues")
    log: LOG
    benchmark: BENCHMARK
    threads: spcl.all_cores
    resources: **RESOURCES
    conda: spcl.environment
    priority: 2
    shell: RUN_JOB
