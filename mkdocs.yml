# `make docs` builds the site. It has no `nav`, so its navigation follows the folder docs/.
site_name: sdgbench
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
  navigation_depth: 2
hooks:
  - docs/site_links.py
exclude_docs: |
  site_links.py
  __pycache__/
validation:
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn
