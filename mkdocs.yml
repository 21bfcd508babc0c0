site_name: specklekit
theme: { name: readthedocs, highlightjs: false }
hooks: [docs/hooks.py]
exclude_docs: "*.py"
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            preload_modules: [optics, devices, calibration, readout]
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            filters: ["!^_"]

nav:
  - Start: [index.md, tutorial.md, glossary.md]
  - Simulate: [simulating.md, setup.md, planning.md, sweeps.md]
  - Drive: [rig.md, drivers.md, sequences.md, emulator.md, lab.md, recordings.md, protocol.md]
  - Verify: [rank.md, diagnosis.md, calibration.md, matrix.md]
  - Learn: [data.md, files.md, readouts.md, torch.md, text.md, forecasting.md, reservoirs.md, studies.md]
  - Extend: [own-medium.md, own-driver.md, own-check.md, architecture.md]
  - Look up: [api.md, speed.md, changelog.md]
