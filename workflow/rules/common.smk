# Work that is shared lives in the store, under a name made from its settings and inputs. A rule's output
# is only a marker: Snakemake deletes the outputs of a job that fails, and a job must keep what it has done.


wildcard_constraints:
    study=r"[^/]+",
    job=r"[^/]+",


def marker(stage):
    return touch(f"results/{{study}}/.jobs/{stage}/{{job}}.done")


def log_of(stage):
    return f"results/{{study}}/logs/{stage}/{{job}}.log"


def benchmark_of(stage):
    return f"results/{{study}}/logs/{stage}/{{job}}.tsv"


def resources_of(stage):
    return {
        "mem_mb": spcl.cost(stage, "memory_mb"),
        "runtime": spcl.cost(stage, "minutes"),
        "gpu": spcl.cost(stage, "gpus"),
    }


CARRY_OUT = (
    "exec {params.python} -m spcl.scripts results/{wildcards.study}/.jobs/{rule}/{wildcards.job}.json"
    " --threads {threads} --log {log}"
)
