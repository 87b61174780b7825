site_name: soslasso
site_description: Certified, fast sparse regression
use_directory_urls: false  # so that site/ can be read without a server

exclude_docs: "*.py*"

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

nav:
  - Home: index.md
  - Installing: install.md
  - Tutorials:
      - A table: tables.md
      - Genes and pathways: pathways.md
      - Genotypes: genotypes.md
      - An imaging study: study.md
      - From fMRIPrep to a report: fmriprep.md
      - Faces and houses: haxby.md
      - Designs of studies: study-designs.md
      - Similarity and time: similarity.md
      - The methods in Python: methods.md
      - Survival, costs, counts and outliers: outcomes.md
      - Tuning: tuning.md
      - Inference: inference.md
      - Coming from glmnet: glmnet.md
      - Coming from scikit-learn: scikit-learn.md
      - Coming from nilearn: nilearn.md
      - Coming from WISC_MVPA: migration.md
  - Reference:
      - Glossary: glossary.md
      - Python API: api.md
      - Tables, fit and predict: tables-reference.md
      - Sets: sets.md
      - The study file: study-file.md
      - A study's input: study-input.md
      - What a study writes: study-outputs.md
      - Clusters: clusters.md
  - Background:
      - The statistics of a study: study-statistics.md
      - Mathematics and solvers: solvers.md
      - Benchmarks: benchmarks.md
      - Benchmark results: benchmarks/results.md
      - The random sweep: benchmarks/sweep.md
      - Public data: data.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/split_parameters.py]
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            merge_init_into_class: true
            filters: ["!^_"]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            separate_signature: true
            line_length: 90
