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
            filters:
              - "!^_"
              - "^__call__$"
              # Members that serve the other layers, and not users.
              - "!^(a_matrix|checked_density|checked_inputs|has_bend|hinges|in_float64|inner_gradients|is_bounded)$"
              - "!^(is_share|labels_at|layout|link_at|moved_to|named_scores|native.*|output_labels|predict_unchecked)$"
              - "!^(probe_sample|pull_back|quadrature_knots|representative|residuals|same_as|sample_block|sampled_values)$"
              - "!^(scores_on|scoring_sample|subset|sum_over_ranks|target_scale|targets_for|template|total_width)$"
              - "!^(unit_values|weighted_sum.*|with_.*)$"
nav:
  - Start: [index.md, choosing.md, gallery.md]
  - Mathematics: [mathematics.md, conventions.md, accuracy.md]
  - Networks:
      [models.md, losses.md, dynamics.md, optimizers.md, flows.md, mean-field.md, reduced.md,
       kernels.md, curvature.md, natural-gradient.md]
  - Beyond networks: [diffusion.md, diffusion-methods.md, ica.md]
  - Working with it: [tables.md, saving.md, clusters.md, ecosystem.md, speed.md]
  - Reference: [reference.md, glossary.md, code.md]
