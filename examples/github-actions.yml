# Sweeps kernels.py in four parts, joins them, and publishes the report.
# Set the repository variable OPSWEEP_WHEEL to the address of a wheel from `make wheels`.
name: kernels
on: [push, pull_request]
env:
  WHEEL: ${{ vars.OPSWEEP_WHEEL }}

jobs:
  sweep:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$WHEEL"
      - env:
          PART: ${{ matrix.part }}
        run: |
          opsweep run elu_bw --backend kernels.py --part "$PART/4" --db "part-$PART.db"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.part }}
          path: part-*.db

  report:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$WHEEL"
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          merge-multiple: true
      - name: Join the parts; a run that is not green fails the job, once it is reported
        run: |
          opsweep merge part-*.db --db all.db || status=$?
          opsweep report --db all.db --html report.html --junit report.xml
          opsweep support elu_bw --db all.db --format markdown >>"$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.*
