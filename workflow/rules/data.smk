# Rules that take all cores start first. The other packs check inputs, so they come before training.


rule download:
    """Fetch a data set or weights. This runs on the submitting host, since compute nodes often have no network."""
    output: marker("download")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    localrule: True
    shell: RUN_JOB


rule generate_shapes:
    """Draw the images and masks of the data set `shapes`."""
    output: marker("generate_shapes")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.all_cores
    priority: 3
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    shell: RUN_JOB


rule unpack_parquet:
    """Copy the images out of Parquet files, so that each can be read alone."""
    output: marker("unpack_parquet")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.all_cores
    priority: 3
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    shell: RUN_JOB


rule index_images:
    """Check that every image decodes, find duplicates, and fix the order and the split."""
    input:
        files=made_by("download", "generate_shapes", "unpack_parquet"),
    output: marker("index_images")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.all_cores
    priority: 3
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    shell: RUN_JOB


rule pack_images:
    """Decode the training images once, into one array."""
    input:
        files=made_by("download", "generate_shapes", "unpack_parquet"),
        index=made_by("index_images"),
    output: marker("pack_images")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.all_cores
    priority: 3
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    shell: RUN_JOB


rule pack_views:
    """Decode one split as a model is shown it for scoring."""
    input:
        files=made_by("download", "generate_shapes", "unpack_parquet"),
        index=made_by("index_images"),
    output: marker("pack_views")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    priority: 2
    shell: RUN_JOB


rule pack_ood:
    """Pack the model-vs-human benchmark's images, and people's answers."""
    input:
        files=made_by("download"),
    output: marker("pack_ood")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "data"
    priority: 2
    shell: RUN_JOB


rule pack_test:
    """Pack a labelled test set as the model is shown it."""
    input:
        source=made_by("unpack_parquet"),
    output: marker("pack_test")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 2
    shell: RUN_JOB
