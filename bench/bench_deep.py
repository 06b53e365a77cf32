"""Deep stacks: how many get a caller that they did not have, and how many reach the root."""

import bisect
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Iterator, Optional

from harness import INPUTS, NOBODY, ROOT, SONDE, Command, Figure, info, measure, output_of

PROGRAMS = ROOT / "tests" / "programs"
# The last three of two_callers hide one caller as well as they can.
MADE_UP = [f"./two_callers {plan}" for plan in (
    "recursion none 100 100 100 0.5", "recursion turn 100 200000 200000 1",
    "frame none 100 200000 200000 1", "recursion none 100 300000 3000 1",
    "recursion none 50 100000 1000 1", "recursion stop 100 300000 60000 1")]
MADE_UP += [f"./deep_turns {way} 8 80000" for way in (
    "frame", "jump", "signal", "deep-signal", "thread", "fork", "coroutine", "inner-coroutine")]
CLANG = ["clang++", "-O2", "-c", "templates.cc", "-o", "/dev/null"]
# Only the compiler's front end runs below its largest frame.
RUSTC = ["rustc", "--emit=metadata", "--crate-type=lib", "-o", "generics.rmeta", "generics.rs"]
# Both recorders of a fault stamp it within this time.
SAME_FAULT_NS = 100_000


class Recorder:
    """Sonde as one user, in a directory of that user's with the programs and their inputs."""

    def __init__(self, directory: Path, user: Optional[int]) -> None:
        self.directory = directory
        self.is_root = user is None and os.geteuid() == 0
        self.name = "as root" if self.is_root else "as an ordinary user"
        self.options: dict[str, Any] = {"cwd": directory}
        if user is not None:
            self.options |= {"user": user, "group": user, "extra_groups": []}
        directory.chmod(0o777)
        for file in SONDE, INPUTS / "templates.cc", Path("two_callers"), Path("deep_turns"):
            shutil.copy(file, directory)
        (directory / "generics.rs").write_text("".join(
            f"pub fn f{n}(v: &[u32]) -> std::collections::BTreeMap<u32, [u8; {n}]> {{"
            f" v.iter().map(|x| (x * {n}, [0; {n}])).collect() }}\n" for n in range(1, 2500)))

    def record(self, *words: str) -> Path:
        output_of(["./sonde", "record", *words], **self.options)
        return self.directory / "sonde.data"

    def version_of(self, tool: str) -> str:
        """Users can have different ones. It is empty for none."""
        return output_of(["sh", "-c", '"$0" --version | head -n 1', tool], **self.options).strip()


def samples_of(recording: Path) -> list[Any]:
    text = output_of([SONDE, "script", "--json", "--no-inline", "-i", recording])
    return [json.loads(line) for line in text.splitlines()]


def made_up(recorder: Recorder) -> Figure:
    deep = complete = wrong = 0
    for command in MADE_UP:
        for sample in samples_of(recorder.record("--", *command.split())):
            names = {frame["symbol"] for frame in sample["frames"]}
            if names & {"spin_a", "spin_b"}:
                deep += 1
                complete += sample["stop"] == "root"
                wrong += names >= {"spin_a", "caller_b"} or names >= {"spin_b", "caller_a"}
    return Figure(f"two callers at one stack pointer, {recorder.name}: wrong callers", wrong,
                  at_most=0, detail=f"{complete} of {deep} stacks are complete")


def addresses(sample: Any) -> list[tuple[str, str]]:
    return [(frame["module"], frame["address"]) for frame in sample["frames"]]


def against_longer_copies(recorder: Recorder, copy_bytes: int) -> Figure:
    """Two recorders sample the same page faults. The judge has the kernel's largest copy alone."""
    samples = samples_of(recorder.record(
        "-e", "page-faults:u", "-c", "3", "--call-graph", f"dwarf,{copy_bytes}", "-m", "1M", "--",
        "./sonde", "record", "-e", "page-faults:u", "-c", "1", "--no-join", "-m", "128M",
        "-o", "long.data", "--", *CLANG))
    judge_file = recorder.directory / "long.data"
    judges = samples_of(judge_file)
    times = [sample["time_ns"] for sample in judges]
    judged = wrong = 0
    for sample in samples:
        after = bisect.bisect(times, sample["time_ns"])
        # The same fault is the judge's just before or just after. Both may look like it. Where
        # they are far apart the judge may have lost it, and only another fault would be left.
        near = [judge for judge in judges[max(after - 1, 0):after + 1]
                if abs(judge["time_ns"] - sample["time_ns"]) < SAME_FAULT_NS]
        alike = [judge for judge in near
                 if judge["tid"] == sample["tid"] and addresses(judge)[:3] == addresses(sample)[:3]]
        if (len(near) == 2 and alike and addresses(alike[0]) == addresses(alike[-1])
                and sample["stop"] == alike[0]["stop"] == "root"):
            judged += 1
            wrong += addresses(alike[0]) != addresses(sample)
    return Figure(f"clang++ with {copy_bytes // 1024} KB copies, {recorder.name}: wrong stacks",
                  wrong if judged else None, at_most=0,
                  detail=f"{judged} could be judged; the judge lost {info(judge_file)['lost']}")


def share_at_root(recorder: Recorder, command: Command, goal: Optional[float]) -> Figure:
    name = f"{command[0]}, {recorder.name}: stacks that reach the root"
    version = recorder.version_of(str(command[0]))
    if not version:
        return Figure(name, None, detail=f"this user has no {command[0]}")

    def share(*options: str) -> float:
        stops = info(recorder.record(*options, "--", *map(str, command)))["stops"]
        return float(100 * stops.get("root", 0) / sum(stops.values()))

    return Figure(name, share(), "%", at_least=goal,
                  detail=f"{share('--no-join'):.1f}% with --no-join; {version}")


def run(scratch: Path) -> Iterator[Figure]:
    for program in "two_callers", "deep_turns":
        measure(["gcc", "-O2", "-pthread", "-o", program, PROGRAMS / f"{program}.c"])
    for user in [None, NOBODY] if os.geteuid() == 0 else [None]:
        with tempfile.TemporaryDirectory() as directory:
            recorder = Recorder(Path(directory), user)
            yield made_up(recorder)
            yield against_longer_copies(recorder, 4096)
            yield share_at_root(recorder, CLANG, 99.5 if recorder.is_root else None)
            yield share_at_root(recorder, RUSTC, None)
