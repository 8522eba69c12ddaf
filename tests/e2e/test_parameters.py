"""Every parameter that the interface declares refuses a value of another type."""

import re

import pytest

from harness.build import build_c
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service

OF_ANOTHER_TYPE = {
    "bool": [0, 1, "true", []],
    "int": [True, 1.0, "1", [1]],
    "float": [True, "5", [5]],
    "string": [True, 1, ["tag"]],
    "[]int": [1, {}, ["1"], [1.0]],
    "[]string": ["main", {}, [1]],
    "Options": [True, [], "events"]}


def declared(description, keyword):
    """The types of the fields of each method or type, without the mark of an optional one."""
    blocks = re.findall(rf"^{keyword} (\w+) ?\(([^)]*)\)", re.sub("#.*", "", description), re.M)
    return {name: dict(re.findall(r"(\w+): \??([\w\[\]]+)", fields)) for name, fields in blocks}


def test_a_value_of_another_type_is_refused_by_name(perfd, launch):
    pid = launch(build_c("service.c")).pid
    with perfd.connect() as connection:
        def assert_refused(method, culprit, parameters):
            with pytest.raises(VarlinkError, match="InvalidParameter") as caught:
                connection.call(method, **parameters)
            assert caught.value.parameters == {"parameter": culprit}, (method, parameters)

        description = connection.call("org.varlink.service.GetInterfaceDescription",
                                      interface="io.perfd")["description"]
        methods, options = declared(description, "method"), declared(description, "type")["Options"]
        assert methods["Processes"] == {"any_program": "bool", "listening": "bool"}
        assert "usdt" in options
        span = connection.call("Measure", pid=pid)["span"]
        valid = {"pid": pid, "span": span, "spans": [span], "progress": "job", "length_ns": 1,
                 "unit": "shop"}

        for method, types in methods.items():
            others = {name: valid[name] for name in types if name in valid}
            if "pid" in others:
                others.pop("span", None)
            for name, kind in types.items():
                for value in OF_ANOTHER_TYPE[kind]:
                    assert_refused(method, name, {**others, name: value})
        for name, kind in options.items():
            for value in OF_ANOTHER_TYPE[kind]:
                assert_refused("Attach", name, {"pid": pid, "options": {name: value}})
