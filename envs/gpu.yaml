# For `snakemake --sdm conda`: what a job needs on a GPU, where k-means runs in torch and faiss is not needed. Jobs import spcl itself from the submitting copy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11
  - pytorch-gpu >=2.11
  - torchvision >=0.26
  - timm >=1.0.15
  - cxx-compiler  # for torch.compile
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
