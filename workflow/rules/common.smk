# A job's work goes to the store that all studies share, under a key made from its settings and inputs, and its
# results are copied from there into results/<study>/. A rule's own output is only a marker, because Snakemake
# deletes the outputs of a failed job, and a job must keep its checkpoints.
#
# {job} is a label and the start of the key, as in shapes.spcl.e6.seed0.1to4.5f7a299c. An input made_by("pack_masks")
# is the markers of whichever pack_masks jobs this job reads, and is empty if it reads none.


wildcard_constraints:
    study=r"[^/]+",
    job=r"[^/]+",


def marker(stage):
    """The stage is a wildcard with one value, so that all rules can share LOG and the functions below."""
    return f"results/{{study}}/.jobs/{{stage,{stage}}}/{{job}}.done"


def run_script(spec):
    return f"exec {pipeline.python} -m spcl.scripts {spec} --threads {{threads}} --log {{log}}"


made_by = pipeline.made_by

LOG = "results/{study}/logs/{stage}/{job}.log"
BENCHMARK = "results/{study}/logs/{stage}/{job}.tsv"
# Without nodes=1, SLURM may give a job its GPUs on several machines.
RESOURCES = {"mem_mb": pipeline.memory, "runtime": pipeline.minutes, "gpu": pipeline.gpus, "nodes": 1}
# Runs spcl/scripts/<stage>.py, with the settings and input folders that the job's spec gives it.
RUN_JOB = run_script("results/{wildcards.study}/.jobs/{wildcards.stage}/{wildcards.job}.json")

# On a cluster a group is one job. Its members take turns, so it asks only for what the largest of them needs.
GROUP_RESOURCES = {**RESOURCES, "group_turn": 1}


resource_scopes:
    group_turn="local",
