site_name: osal
site_description: Open-set active learning
use_directory_urls: false  # so that the built site also opens from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/docstrings.py]
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false  # a method's arguments are pydantic fields, which have no signature
            heading_level: 3
            line_length: 88
            group_by_category: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]

nav:
  - README.md
  - Start:
      - The library: start-library.md
      - A simulation: start-simulation.md
      - A labelling project: start-project.md
  - How to:
      - runs.md
      - compare.md
      - own-methods.md
      - encoders.md
      - evaluation.md
      - labeling.md
      - importing.md
  - Look up:
      - settings.md
      - data.md
      - files.md
      - limits.md
      - methods.md
      - How scout and selftrain work: scout.md
      - pal.md
      - api.md
      - glossary.md
      - results.md
