# Starts nox: noxfile.py has the targets, and docs/development.md describes them and these variables.
# `make demo` and `make test` need only Python 3.10 or later, a C++ compiler and PyPI.

PYTHON ?= python3
OPWHEEL_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opwheel
# make hands on by itself the variables of its command line, such as PYTEST_ARGS.
export OPWHEEL_CACHE

GOALS := $(filter-out env-nox,$(or $(MAKECMDGOALS),demo))
NOX := $(OPWHEEL_CACHE)/envs/nox

.PHONY: $(GOALS) env-nox start-nox

# All goals go to one run, which makes what they share once.
$(GOALS): start-nox
	@:

start-nox: env-nox
	@PYTHON="$(PYTHON)" "$(NOX)/bin/python" -m nox --sessions $(GOALS)

env-nox:
	@cmp -s tools/requirements-nox.txt "$(NOX)/.recipe" && "$(NOX)/bin/python" -c '' || { \
	  $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and \
	    "This needs Python 3.10 or later. Name one with: make PYTHON=python3.12 ...")' && \
	  $(PYTHON) -m venv --clear "$(NOX)" && \
	  "$(NOX)/bin/python" -m pip install -q -r tools/requirements-nox.txt && \
	  cp tools/requirements-nox.txt "$(NOX)/.recipe"; }
