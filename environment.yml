# conda env create -f environment.yml && conda activate mtlbook && mtlbook build
name: mtlbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - charset-normalizer>=3.4
  - cvxpy>=1.5.2
  - dask-jobqueue>=0.9
  - distributed>=2024.8
  - filelock>=3.15
  - huggingface_hub>=0.25
  - ipykernel>=6.29.5
  - joblib>=1.4
  - jupyter-book=1.0.4.post1
  - jupytext>=1.16
  - lazy_loader>=0.4
  - markdown-it-py>=3
  - matplotlib-base>=3.9
  - mdit-py-plugins>=0.4
  - numba>=0.60
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2
  - papermill>=2.6
  - pillow>=10.4
  - platformdirs>=4.2
  - pooch>=1.8
  - pyarrow>=17
  - pydantic>=2.8
  - pytorch-cpu>=2.9
  - pyyaml>=6
  - safetensors>=0.4.5
  - scikit-learn>=1.8
  - scipy>=1.15
  - sphinx-book-theme=1.2.0
  - sympy>=1.13
  - threadpoolctl>=3.5
  - timm>=1.0.15
  - torchvision>=0.24
  - tqdm>=4.66
  - transformers>=5
  - typer>=0.16
  - pip
  - pip:
      # This also brings sphinx-mathjax-offline and clevercsv, which conda may not find.
      - --editable .
