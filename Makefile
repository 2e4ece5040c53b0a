# Each target first sets up what it needs in VENV. See docs/install.md.
VENV ?= .venv
VENV_PYTHON = $(VENV)/bin/python
PYTHON ?= $(shell test -x "$(VENV_PYTHON)" && echo "$(VENV_PYTHON)" || echo python3)

# Through the environment, so that the shell takes spaces and quotes in them literally.
export INPUT MODEL DETECTOR
INPUT_AND_MODEL = $${INPUT:+"$$INPUT"} $${MODEL:+--model "$$MODEL"}

# Inherited from another environment, this stops the ROS wheels from finding their libraries.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

RUN = "$(VENV_PYTHON)" -m
SET_UP = "$(PYTHON)" scripts/install.py "$(VENV)" $(foreach each,$(WITH),--with '$(each)') \
    $(addprefix --extra ,$(EXTRAS)) $(addprefix --without ,$(WITHOUT))
# A sourced ROS brings these two plugins, which recent pytest refuses to load.
PYTEST = $(RUN) pytest -p no:launch_testing -p no:launch_ros
KERNEL_TESTS = test/features/orb/test_twins.py test/features/superpoint/test_superpoint.py \
    test/features/superpoint/test_stem.py test/features/test_rays.py test/backend/test_bands.py \
    test/features/xfeat/test_xfeat_gpu.py test/features/xfeat/test_lightglue_gpu.py \
    test/detection/test_twins.py test/features/test_matching.py test/tracking/test_flow.py \
    test/odometry/test_resident.py test/places/test_comparing.py

.PHONY: install demo test lint sanitize bench python runtime tools
.SILENT:
.NOTPARALLEL:

install: python
	$(SET_UP) --tools --retry

demo: runtime
	$(RUN) trt_frontend demo $(INPUT_AND_MODEL) $${DETECTOR:+--detector-model "$$DETECTOR"} $(ARGS)

bench: runtime
	$(RUN) trt_frontend bench $(INPUT_AND_MODEL) $(ARGS)

test: tools
	$(PYTEST) $(PYTEST_ARGS)

lint: tools
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --strict

sanitize: tools
	command -v compute-sanitizer >/dev/null || \
	    { echo "compute-sanitizer is not on PATH: it comes with the CUDA toolkit" >&2; exit 1; }
	for tool in memcheck racecheck; do \
	    compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
	        $(PYTEST) $(KERNEL_TESTS) -m "gpu or tensorrt" --timeout 0 $(PYTEST_ARGS) || exit; \
	done

runtime: python
	$(SET_UP)

tools: python
	$(SET_UP) --tools

python:
	"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
	    { echo "$(PYTHON) is not Python 3.10 or later: name one with PYTHON=python3.12" >&2; exit 1; }
