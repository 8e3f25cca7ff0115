rule download:
    """Runs on the submitting host, since compute nodes often have no network."""
    input:
        spcl.waits_for("download"),
    output:
        marker("download"),
    log:
        log_of("download"),
    benchmark:
        benchmark_of("download")
    threads: spcl.cost("download", "threads")
    resources:
        **resources_of("download"),
    conda:
        spcl.environment("download")
    params:
        python=spcl.python(),
    localrule: True
    shell:
        CARRY_OUT


# Generate images; check them all and settle the split; decode them once into arrays.
for stage in ("generate_shapes", "index_images", "pack_images", "pack_views", "pack_ood"):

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
        threads: spcl.all_cores(stage)
        resources:
            **resources_of(stage),
        conda:
            spcl.environment(stage)
        params:
            python=spcl.python(),
        group:
            "data"
        shell:
            CARRY_OUT
