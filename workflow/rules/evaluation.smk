# On a cluster, one network's evaluations run one after another as a single job.
for stage in spcl.evaluation_stages:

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
        threads: spcl.cost(stage, "threads")
        resources:
            **resources_of(stage),
        conda:
            spcl.environment(stage)
        params:
            python=spcl.python(),
        group:
            "evaluation"
        shell:
            CARRY_OUT
