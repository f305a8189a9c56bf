site_name: scorefuse
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - moderation.md
      - biometrics.md
      - clinical.md
  - Using it:
      - files.md
      - choosing.md
      - guarantees.md
      - policies.md
      - metrics.md
      - reports.md
      - applying.md
      - monitoring.md
      - export.md
      - scale.md
  - Methods:
      - rules.md
      - methods.md
      - adaptive-methods.md
      - ranking.md
      - paper.md
  - Reference:
      - api.md
      - cli.md
      - model-file.md
      - benchmarks.md
      - extending.md
