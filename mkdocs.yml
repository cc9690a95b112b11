site_name: gpmpc
site_description: Gaussian-process nonlinear model predictive control
strict: true
use_directory_urls: false
validation: { omitted_files: warn, anchors: warn, unrecognized_links: warn }

theme: { name: readthedocs, highlightjs: false }
extra_css: [manual.css]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true, pygments_style: friendly }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: { show_source: false, show_root_toc_entry: false, merge_init_into_class: true, separate_signature: true }

nav:
  - Quick start: index.md
  - Guides:
      - own-log.md
      - own-plant.md
      - choosing.md
      - explaining.md
      - rules.md
      - studies.md
      - clusters.md
      - troubleshooting.md
  - Reference:
      - data.md
      - dynamics.md
      - models.md
      - control.md
      - risk.md
      - simulation.md
      - limits.md
      - mathematics.md
      - api.md
      - architecture.md
  - Results:
      - benchmarks.md
      - comparison.md
      - first-paper.md
      - second-paper.md
