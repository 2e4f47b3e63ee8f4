# Save as .github/workflows/overhead.yml, and set the variable VMTUNE_REPOSITORY to owner/name of your copy of vmtune.
name: Virtualisation overhead

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  overhead:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4

      - name: Fetch vmtune
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.VMTUNE_REPOSITORY }}
          path: .vmtune

      - name: Open /dev/kvm
        run: |
          echo 'KERNEL=="kvm", GROUP="kvm", MODE="0666"' | sudo tee /etc/udev/rules.d/99-kvm.rules
          sudo udevadm control --reload-rules
          sudo udevadm trigger --name-match=kvm --settle

      # Runners differ from job to job, so each CPU model keeps its own baseline.
      - name: Name the CPU model
        id: cpu
        run: echo "model=$(grep -m1 'model name' /proc/cpuinfo | sha256sum | cut -c1-16)" >> "$GITHUB_OUTPUT"

      - name: Restore the baseline
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: vmtune-${{ steps.cpu.outputs.model }}-${{ github.sha }}
          restore-keys: vmtune-${{ steps.cpu.outputs.model }}-

      - name: Measure
        run: .vmtune/scripts/run compare host vs guest --accel kvm --hugepages transparent --rounds 10 -o results.json

      - name: Gate, and write the job summary
        run: |
          gate=(--max-overhead 10% --max-overhead pubsub=50% --tolerance 5%)
          if [ -f baseline.json ]; then gate+=(--baseline baseline.json); fi
          .vmtune/scripts/run report results.json "${gate[@]}" --format markdown >> "$GITHUB_STEP_SUMMARY"

      - name: Write the report
        if: ${{ !cancelled() && hashFiles('results.json') != '' }}
        run: .vmtune/scripts/run report results.json --tolerance 5% --format html -o report.html

      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: vmtune-report
          path: |
            report.html
            results.json

      - name: Make these results the baseline
        if: ${{ github.event_name == 'push' }}
        run: cp results.json baseline.json

      - name: Save the baseline
        if: ${{ github.event_name == 'push' }}
        uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: vmtune-${{ steps.cpu.outputs.model }}-${{ github.sha }}
