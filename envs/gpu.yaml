# For `snakemake --sdm conda`: what a job needs on a GPU, where k-means runs in torch and faiss is not needed.
# torch is the build that `make` installs, so the numbers are the same. spcl itself is the submitting copy.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - torch==2.14.1
      - torchvision==0.29.1
      - filelock>=3.16
      - huggingface_hub>=1.0
      - numpy>=2.0
      - opencv-python-headless>=4.10
      - pandas>=2.2
      - pillow>=11
      - pydantic>=2.9
      - pyyaml>=6
      - requests>=2.32
      - safetensors>=0.5
      - scikit-learn>=1.5
      - scipy>=1.14
      - tensorboard>=2.18
      - timm>=1.0.32
      - tqdm>=4.66
      - transformers>=5
