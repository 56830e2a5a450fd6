"""Calls by the upstream names that the Cases list."""

from ast import literal_eval

from contract.all_cases import CASES

CASE_OF = {name: case for case in CASES for name in case.upstream}


def twin_of(name):
    return CASE_OF[name].op


def parameters_of(name):
    """In order, each with what it gets if a sample lacks it."""
    words = (word.partition("=") for word in CASE_OF[name].upstream[name].split())
    return {key: literal_eval(default or "None") for key, _, default in words}


def upstream_arguments(name, sample):
    """A sample of the twin as the arguments of `name`; or None if that cannot express it."""
    case, parameters = CASE_OF[name], parameters_of(name)
    sample = case.for_upstream(name, sample)
    if {key for key, value in sample.items() if value is not None} - {case.seed, *parameters}:
        return None
    return [sample.get(key, default) for key, default in parameters.items()]
