# Each evaluation is declared in spcl/evaluations/. On a cluster, all of one network's run as one job.

# A network is as it was trained, or its blend with the model that it started from, or that model itself.
NETWORKS = ("pretrain", "blend_weights", "import_model")


rule extract_features:
    """Pass the images through a frozen network, once for all the evaluations that read its features."""
    input:
        encoder=made_by(*NETWORKS),
        images=made_by("pack_views"),
    output: marker("extract_features")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_linear:
    """Fit a linear classifier on the frozen network, and score it on the held-out images."""
    input:
        encoder=made_by(*NETWORKS),
        features=made_by("extract_features"),
        labels=made_by("pack_views"),
        images_to_augment=made_by("pack_images"),
        index=made_by("index_images"),
    output: marker("evaluate_linear")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_knn:
    """Classify each held-out image by its nearest training images."""
    input:
        encoder=made_by(*NETWORKS),
        features=made_by("extract_features"),
        labels=made_by("pack_views"),
        index=made_by("index_images"),
    output: marker("evaluate_knn")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_style:
    """Score the linear classifier on repainted images."""
    input:
        encoder=made_by(*NETWORKS),
        classifier=made_by("evaluate_linear"),
        styled=made_by("stylise_images"),
        index=made_by("index_images"),
    output: marker("evaluate_style")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_smoothgrad:
    """Draw sensitivity maps of a few held-out images, plain and repainted."""
    input:
        encoder=made_by(*NETWORKS),
        classifier=made_by("evaluate_linear"),
        images=made_by("pack_views"),
        styled=made_by("stylise_images"),
        index=made_by("index_images"),
    output: marker("evaluate_smoothgrad")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_cues:
    """Score the linear classifier on cue conflicts, and with one cue kept or removed."""
    input:
        encoder=made_by(*NETWORKS),
        classifier=made_by("evaluate_linear"),
        cues=made_by("make_cues"),
        index=made_by("index_images"),
    output: marker("evaluate_cues")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_ood:
    """Score the model's own head, or else the linear classifier, on the model-vs-human benchmark."""
    input:
        encoder=made_by(*NETWORKS),
        classifier=made_by("evaluate_linear"),
        images=made_by("pack_ood"),
        index=made_by("index_images"),
    output: marker("evaluate_ood")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_fusion:
    """Fit probes on the features of the photograph, of its silhouette, and of both."""
    input:
        encoder=made_by(*NETWORKS),
        features=made_by("extract_features"),
        labels=made_by("pack_views"),
        masks=made_by("pack_masks"),
        index=made_by("index_images"),
    output: marker("evaluate_fusion")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_test:
    """Score the model's own head, or else the linear classifier, on more labelled sets."""
    input:
        encoder=made_by(*NETWORKS),
        classifier=made_by("evaluate_linear"),
        test_sets=made_by("pack_test", "pack_views"),
        trained_on=made_by("pack_images"),
        index=made_by("index_images"),
    output: marker("evaluate_test")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_dist:
    """Tell each photograph from two syntheses of its texture, by the network's features."""
    input:
        encoder=made_by(*NETWORKS),
        triplets=made_by("pack_test"),
        trained_on=made_by("pack_images"),
        index=made_by("index_images"),
    output: marker("evaluate_dist")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_dial:
    """Measure shape against accuracy at several blends or, for the initial model, under several blurs."""
    input:
        networks=made_by("pretrain", "import_model"),
        index=made_by("index_images"),
        images=made_by("pack_images"),
        test_set=made_by("pack_test"),
        benchmark=made_by("pack_ood"),
        texture_features=made_by("download"),
    output: marker("evaluate_dial")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **RESOURCES
    conda: pipeline.environment
    shell: RUN_JOB


rule evaluate_ami:
    """Compare each epoch's clusters with the classes."""
    input:
        encoder=made_by("pretrain"),
        labels=made_by("pack_images"),
        index=made_by("index_images"),
    output: marker("evaluate_ami")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB


rule evaluate_prototypes:
    """Describe the last epoch's shape prototypes."""
    input:
        encoder=made_by("pretrain"),
        images=made_by("pack_images"),
        masks=made_by("pack_masks"),
        mask_ranking=made_by("rank_masks"),
        index=made_by("index_images"),
    output: marker("evaluate_prototypes")
    log: LOG
    benchmark: BENCHMARK
    threads: pipeline.cost("threads")
    resources: **GROUP_RESOURCES
    conda: pipeline.environment
    group: "evaluation"
    shell: RUN_JOB
