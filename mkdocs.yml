site_name: serrate
site_description: Fast tensors for batches of variable-length sequences
site_dir: build/site
use_directory_urls: false  # So that the pages also open as plain files.

# Adds the README, the changelog, and the pages under reference.md, which come from the docstrings.
hooks: [tools/manual.py]
watch: [README.md, CHANGELOG.md]

nav:
  - Overview: index.md
  - Installing: install.md
  - Tutorial: tutorial.md
  - Benchmarks: benchmarks.md
  - Everyday calls: everyday.md
  - Topics:
      - tensors.md
      - ragged.md
      - nested.md
      - indexing.md
      - statistics.md
      - matmul.md
      - attention.md
      - fusion.md
      - gradients.md
      - layers.md
      - modules.md
      - encoder.md
      - devices.md
      - typing.md
      - backends.md
      - numerics.md
      - guarantees.md
  - With other tools:
      - torch.md
      - transformers.md
      - Coming from padding: recipes.md
      - interop.md
      - cpp.md
      - cython.md
  - Reference: [reference.md]
  - Changelog: changelog.md
  - Internals:
      - architecture.md
      - cpu.md
      - cuda.md
      - opencl.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  navigation_depth: 2
  hljs_languages: [cmake, python-repl]

markdown_extensions:
  - attr_list
  - toc:
      permalink: true
