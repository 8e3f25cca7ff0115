# Snakemake reads this for every run, since it lies beside the Snakefile.

# spcl judges what is out of date from the settings and the images, not from Snakemake's metadata.
rerun-triggers: mtime
ignore-incomplete: true
# spcl locks each study and each entry of the store itself, with locks that die with their process.
nolock: true
scheduler: greedy
