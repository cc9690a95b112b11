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
hooks: [docs/api.py]
exclude_docs: "*.py*"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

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
      - sensors.md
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
