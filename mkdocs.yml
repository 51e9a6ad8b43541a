site_name: tpuctl
use_directory_urls: false
theme:
  font: false  # so that a page loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
plugins: [search]
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - index.md
  - Getting started:
      - getting-started/install.md
      - getting-started/first-job.md
      - getting-started/no-cloud.md
  - Guides:
      - guides/spot-training.md
      - guides/maxtext.md
      - guides/gke.md
      - guides/choosing-a-slice.md
      - guides/placing-a-mesh.md
      - guides/sharing-a-host.md
      - guides/ci.md
      - guides/migrating.md
  - Concepts:
      - concepts/backends.md
      - concepts/names.md
      - concepts/launch-settings.md
      - concepts/creating.md
      - concepts/compute-engine.md
      - concepts/gke.md
      - concepts/jobs.md
      - concepts/files.md
      - concepts/preemption.md
      - concepts/connections.md
      - concepts/planning.md
      - concepts/placement.md
      - concepts/programs.md
      - concepts/jax.md
      - concepts/leases.md
  - Troubleshooting:
      - troubleshooting/index.md
      - troubleshooting/doctor.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/exit-codes.md
      - reference/formats.md
      - reference/output.md
      - reference/catalog.md
      - reference/library.md
      - reference/api.md
      - reference/glossary.md
      - reference/unverified.md
      - reference/benchmarks.md
      - reference/architecture.md
