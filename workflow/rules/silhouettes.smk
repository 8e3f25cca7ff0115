rule extract_silhouettes:
    """Run a silhouette backend on one shard of a split."""
    input:
        files_and_weights=made_by("download", "generate_shapes", "unpack_parquet"),
        index=made_by("index_images"),
        images=made_by("pack_images", "pack_views"),
    output: marker("extract_silhouettes")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    shell: RUN_JOB


# The rest have priority over training, so that a fault in a user's masks shows early.
rule pack_masks:
    """Join a backend's shards, or decode the data set's own masks."""
    input:
        files=made_by("download", "generate_shapes", "unpack_parquet"),
        index=made_by("index_images"),
        images=made_by("pack_images", "pack_views"),
        shards=made_by("extract_silhouettes"),
    output: marker("pack_masks")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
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
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 2
    shell: RUN_JOB
