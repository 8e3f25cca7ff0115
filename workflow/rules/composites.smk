rule make_counterfactuals:
    """Compose training images from other classes' textures and backgrounds, or pack CGN's."""
    input:
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
    output: marker("make_counterfactuals")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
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
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    priority: 2
    shell: RUN_JOB
