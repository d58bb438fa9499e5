name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ci/lint

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: &systems [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install "cibuildwheel==4.*"
      - run: cibuildwheel --config-file ci/cibuildwheel.toml
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse

  test:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        # Several packages that the tests need have no wheels for Intel Macs.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheels-${{ matrix.os }}
          path: dist
      - name: Install PostgreSQL
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --no-install-recommends -y postgresql
      - name: Install the wheel in place of the source
        run: |
          rm -r dpplc
          pip install "$(find dist -name '*-abi3-*.whl')[test]"
      - run: python -m pytest --quiet --numprocesses auto --dist worksteal
      - run: python ci/exchange.py save "models/${{ matrix.os }}-${{ matrix.python }}"
      - uses: actions/upload-artifact@v4
        with:
          name: models-${{ matrix.os }}-${{ matrix.python }}
          path: models

  free-threaded:
    needs: sdist
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14t"
      - uses: actions/download-artifact@v5
        with:
          name: sdist
          path: dist
      - run: ci/versions python --quiet --numprocesses auto --dist worksteal

  exchange:
    needs: test
    strategy:
      fail-fast: false
      matrix:
        os: *systems
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          name: wheels-${{ matrix.os }}
          path: dist
      - uses: actions/download-artifact@v5
        with:
          pattern: models-*
          path: models
          merge-multiple: true
      - run: pip install "$(find dist -name '*-abi3-*.whl')"
      - run: python ci/exchange.py check models/*
