site_name: nroy
site_description: Bayes linear emulation and history matching for slow simulators
strict: true
use_directory_urls: false # so that the built site opens from the disk, with no server
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/signatures.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Getting started:
      - tutorial.md
      - notebooks.md
      - hmer.md
      - glossary.md
  - Guides:
      - inputs.md
      - observations.md
      - emulators.md
      - levels.md
      - curves.md
      - fields.md
      - stochastic.md
      - counts.md
      - clusters.md
      - posteriors.md
      - experiments.md
      - export.md
      - report.md
  - Worked examples:
      - camels.md
      - galaxies.md
      - greenland.md
      - jets.md
  - Reference:
      - commands.md
      - api.md
      - study-file.md
      - files.md
      - method.md
      - benchmarks.md
      - speed.md
      - limits.md
  - The project:
      - architecture.md
      - changelog.md
      - Licence: licence.md
