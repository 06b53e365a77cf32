"""What the tests of `sonde reach` and of the signal engine share."""

import shutil
from pathlib import Path

from support import compile_program, sonde, sonde_json


def build_family(directory, *flags, build=compile_program):
    """programs/reach_family.c, and two libraries that load at the same address in turn."""
    for name in "plugin_one", "plugin_two":
        build(directory / f"{name}.so", "-shared", "-fPIC", f"-DNAME={name}", "reach_plugin.c")
    return build(directory / "family", "-g", "reach_family.c", *flags)


def copy_files(source, target="."):
    shutil.copytree(source, target, dirs_exist_ok=True)


def modules(*inputs):
    """The report's modules by their file names."""
    report = sonde_json("reach", "report", "--functions", *inputs)
    return {Path(module["module"]).name: module for module in report["modules"]}


def reached(module):
    return {function["symbol"] for function in module["reached"]}


def order(*inputs):
    return sonde("reach", "order", *inputs).stdout.split()
