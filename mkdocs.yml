# `make docs` builds the site. docs/site_links.py adds the pages that lie outside docs/.
site_name: sdgbench
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
  navigation_depth: 2
nav:
  - Home: README.md
  - Tutorials:
      - quickstart.md
      - tutorial.md
  - Guides:
      - datasets.md
      - own-data.md
      - sweeps.md
      - search.md
      - domainbed.md
      - backbones.md
      - reports.md
      - models.md
      - runs.md
      - clusters.md
      - python.md
      - troubleshooting.md
  - Explanation:
      - concepts.md
      - protocol.md
      - cperb.md
      - results.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/methods.md
      - reference/perturbations.md
      - reference/backbones.md
      - reference/averages.md
      - reference/adapters.md
      - reference/benchmarks.md
      - reference/sweeps.md
      - reference/layouts.md
      - reference/plugins.md
      - reference/python.md
      - reference/store.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
hooks:
  - docs/site_links.py
exclude_docs: |
  site_links.py
  __pycache__/
validation:
  nav:
    omitted_files: warn
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn
