"""`help()` is enough: each public name is documented, and its examples run."""

import doctest
import inspect

import pydantic
import pytest

import specklekit as sk

PUBLIC = {name: getattr(sk, name) for name in sk.__all__}


def examples(name):
    return [test for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}) if test.examples]


def public_calls(thing):
    if not inspect.isclass(thing):
        return [thing]
    own = [member for name, member in inspect.getmembers(thing, callable) if not name.startswith("_")]
    packages = ("optics", "devices", "readout", "calibration", "specklekit")
    return [thing, *(call for call in own if (getattr(call, "__module__", None) or "").startswith(packages))]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_explains_each_parameter_and_hides_none(name):
    thing = PUBLIC[name]
    assert thing.__doc__
    if getattr(thing, "_is_protocol", False) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    text = "\n".join(each.__doc__ or "" for each in getattr(thing, "__mro__", [thing]))
    is_settings = inspect.isclass(thing) and issubclass(thing, pydantic.BaseModel)  # its parameters are its fields
    parameters = thing.model_fields if is_settings else inspect.signature(thing).parameters
    assert [parameter for parameter in parameters if parameter not in text] == []
    for call in public_calls(thing)[is_settings:]:
        kinds = [parameter.kind for parameter in inspect.signature(call).parameters.values()]
        assert inspect.Parameter.VAR_KEYWORD not in kinds, call


@pytest.mark.parametrize("name", [name for name in PUBLIC if examples(name)])
def test_the_examples_in_its_help_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert sum(runner.run(test).failed for test in examples(name)) == 0
