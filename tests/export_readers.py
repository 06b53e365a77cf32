"""Reading exports back, by their real consumers where there is one. Stacks are from the root."""

import ast
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from support import ROOT, need, run


def pprof(path, *options):
    need("go")
    return run("go", "tool", "pprof", *options, path, env={**os.environ, "CGO_ENABLED": "0"}).stdout


def pprof_stacks(path, index="samples"):
    stacks = Counter()
    for trace in re.split(r"^-+\+-+\n", pprof(path, "-traces", f"-sample_index={index}"),
                          flags=re.MULTILINE)[1:-1]:
        count, frames = re.search(r"^ *(\d+)   (.*)", trace, re.MULTILINE | re.DOTALL).groups()
        names = [line.strip().removesuffix(" (inline)") for line in frames.splitlines()]
        stacks[tuple(reversed(names))] += int(count)
    return stacks


def perfetto_packets(path):
    """Each message is a dictionary of lists. A field that the schema lacks fails."""
    need("protoc")
    with open(path, "rb") as trace:
        text = run("protoc", "--decode=Trace", "trace.proto", stdin=trace,
                   cwd=ROOT / "tests" / "data").stdout
    nesting = [defaultdict(list)]
    for line in text.splitlines():
        key, _, value = line.strip().partition(" ")
        assert not key[0].isdigit()
        if key == "}":
            nesting.pop()
        elif value == "{":
            nesting[-1][key].append(defaultdict(list))
            nesting.append(nesting[-1][key][-1])
        else:
            nesting[-1][key[:-1]].append(
                ast.literal_eval("b" + value) if value[0] == '"' else int(value))
    return nesting[0]["packet"]


def perfetto_stacks(path):
    """Everything must be interned once, in its own sequence, before it is used."""
    stacks, sequences = Counter(), {}
    for packet in perfetto_packets(path):
        if packet["flags"] == [1]:
            sequences[packet["sequence"][0]] = defaultdict(dict)
        for sample in packet["sample"]:
            known = sequences[packet["sequence"][0]]
            for kind, entries in (packet["interned"] or [{}])[0].items():
                for entry in entries:
                    assert known[kind].setdefault(entry["iid"][0], entry) is entry
            for callstack in sample["callstack"]:
                frames = [known["frames"][iid] for iid in known["callstacks"][callstack]["frames"]]
                for mapping in (known["mappings"][frame["mapping"][0]] for frame in frames):
                    assert mapping["build_id"][0] in known["build_ids"]
                    assert set(mapping["path"]) <= known["mapping_paths"].keys()
                stacks[tuple(known["function_names"][frame["name"][0]]["text"][0].decode()
                             for frame in frames)] += 1
    return stacks


def firefox_stacks(path):
    stacks = Counter()
    for thread in json.loads(Path(path).read_bytes())["threads"]:
        for row, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"]):
            names = []
            while row is not None:
                function = thread["frameTable"]["func"][thread["stackTable"]["frame"][row]]
                names.insert(0, thread["stringArray"][thread["funcTable"]["name"][function]])
                row = thread["stackTable"]["prefix"][row]
            stacks[tuple(names)] += weight
    return stacks


def speedscope_stacks(path):
    stacks, whole = Counter(), json.loads(Path(path).read_bytes())
    for profile in whole["profiles"]:
        assert sum(profile["weights"]) == profile["endValue"]
        for frames, weight in zip(profile["samples"], profile["weights"], strict=True):
            stacks[tuple(whole["shared"]["frames"][frame]["name"] for frame in frames)] += weight
    return stacks


def folded_stacks(path):
    lines = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return {tuple(stack.split(";")): int(count) for stack, count in lines}
