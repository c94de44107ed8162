# Copy this to .github/workflows/conventions.yml, and put the repository and commit of your
# Otolith source in place of OWNER/otolith@REF.
name: Semantic conventions
on: [pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/otolith/conformance/action@REF
        with:
          run: pytest
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() && hashFiles('otolith.sarif') != '' }}
        with:
          sarif_file: otolith.sarif
