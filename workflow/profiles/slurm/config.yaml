# snakemake --profile workflow/profiles/slurm --config preset=paper
# Each rule asks for the threads, memory, time and GPUs that its data needs. See docs/cluster.md.
executor: slurm
jobs: 64

# Your account and partition go here, and nowhere else.
default-resources:
  tmpdir: system_tmpdir
  # slurm_account: my-account
  # slurm_partition: gpu

# squeue works on every cluster; sacct needs an accounting database.
slurm-status-command: squeue
# A job that is pre-empted or runs out of time continues from its last save. Only attempts that got no further count.
retries: 3
keep-going: true
latency-wait: 60
local-cores: 4
