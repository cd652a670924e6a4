site_name: rhoflow
site_dir: out/manual
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            inherited_members: true
            show_bases: false
            merge_init_into_class: true
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
nav:
  - Start: [index.md, choosing.md, gallery.md]
  - Mathematics: [mathematics.md, conventions.md, accuracy.md]
  - Networks:
      [models.md, dynamics.md, flows.md, mean-field.md, reduced.md, kernels.md, curvature.md, natural-gradient.md]
  - Beyond networks: [diffusion.md, diffusion-methods.md, ica.md]
  - Working with it: [tables.md, saving.md, clusters.md, ecosystem.md, speed.md]
  - Reference: [reference.md, glossary.md, code.md]
