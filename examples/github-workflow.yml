# Copy this to .github/workflows/, and put the address of csilab's repository in place of OWNER's.
name: storage
on: [push, pull_request]
permissions: {contents: read}
jobs:
  csilab:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Allow real mounts without root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo install --locked --git https://github.com/OWNER/csilab csilab
      - run: mkdir reports
      - run: csilab run scenarios --mounts kernel --seeds 100 --junit reports/run.xml --html reports/run.html
      - run: csilab explore scenarios --sweep --junit reports/explore.xml --out reports/findings
      # Build your driver before this step.
      - run: csilab check --driver driver.yaml --junit reports/check.xml --html reports/check.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: reports
          path: reports
