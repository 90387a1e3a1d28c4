name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    # The scripts install Debian 12's packages. ThreadSanitizer turns address randomisation off, which seccomp forbids.
    container:
      image: debian:12
      options: --init --security-opt seccomp=unconfined
    timeout-minutes: 120
    steps:
      - name: Install what the next two steps need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git procps
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # scripts/compatibility builds earlier releases
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Run every check
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Run the demo against a real broker
        run: scripts/demo
      - name: Build
        run: |
          cmake --preset homebrew -G Ninja -DCONSOOMER_BUILD_TESTS=ON
          cmake --build --preset homebrew --target consoomer_cli tests_labelled_unit
      - name: Run the unit tests
        run: |
          brew install prometheus # for promtool, which tests the alert rules
          ctest --test-dir build/homebrew --label-regex '^unit$' --output-on-failure --no-tests=error
      - name: Package the command
        run: cpack --config build/homebrew/CPackConfig.cmake -B build/packages

  windows:
    runs-on: windows-2022
    timeout-minutes: 120
    defaults:
      run:
        shell: bash # which stops at the first command that fails
    env:
      VCPKG_DEFAULT_BINARY_CACHE: ${{ github.workspace }}\build\vcpkg-cache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        with:
          path: build/vcpkg-cache
          key: vcpkg-${{ github.run_id }}
          restore-keys: vcpkg-
      - name: Build with MSVC
        run: |
          mkdir -p build/vcpkg-cache
          export VCPKG_ROOT=$VCPKG_INSTALLATION_ROOT
          cmake --preset windows -DCONSOOMER_BUILD_TESTS=ON
          cmake --build --preset windows --parallel --target consoomer_cli tests_labelled_unit
      - name: Run the unit tests
        run: |
          # Windows has no folder of time zone files, which some tests read.
          python -m pip install --target build/python tzdata
          export TZDIR=$GITHUB_WORKSPACE/build/python/tzdata/zoneinfo
          ctest --test-dir build/windows -C Release --label-regex '^unit$' --output-on-failure --no-tests=error
      - name: Package the command
        run: cpack --config build/windows/CPackConfig.cmake -C Release -B build/packages
