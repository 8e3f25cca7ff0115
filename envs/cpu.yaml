# For `snakemake --sdm conda`: what a job needs without a GPU. Jobs import spcl itself from the submitting copy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11
  - pytorch-cpu >=2.11
  - torchvision >=0.26
  - timm >=1.0.15
  - faiss-cpu
  - filelock >=3.16
  - huggingface_hub
  - numpy >=2
  - pillow >=11
  - py-opencv * headless*
  - pydantic >=2.9
  - pyyaml
  - requests
  - safetensors
  - scikit-learn
  - scipy
  - tqdm
