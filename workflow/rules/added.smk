# A stage that has no rule of its own, such as one that a user has added, gets this one.
for stage in STAGE_VERSIONS:
    if not workflow.is_rule(stage):

        rule:
            name: stage
            input: **{name: made_by(name) for name in STAGE_VERSIONS}
            output: marker(stage)
            log: LOG
            benchmark: BENCHMARK
            threads: pipeline.cost("threads")
            resources: **RESOURCES
            conda: pipeline.environment
            shell: RUN_JOB

        workflow.get_rule(stage).docstring = f"Run spcl/scripts/{stage}.py."
