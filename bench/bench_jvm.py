"""HotSpot, with javac compiling the JDK's own sources. JFR samples the same run beside Sonde."""

import os
import re
import statistics
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, Iterator, Optional

from harness import SONDE, Figure, measure, output_of
from runtimes import agreement, samples_of

JFR_SETTINGS = """<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">1 ms</setting>
</event></configuration>"""
NO_JDK = Figure("jvm", None, detail="no JDK has its src.zip: set SONDE_RUNTIMES")


def find_jdk() -> Optional[Path]:
    """The first that has its sources."""
    homes = [Path("/usr/lib/jvm/default-java"), *sorted(Path("/usr/lib/jvm").glob("*"))]
    if "SONDE_RUNTIMES" in os.environ:
        homes[:0] = sorted(Path(os.environ["SONDE_RUNTIMES"]).glob("openjdk=*/lib/jvm"))
    return next((home for home in homes if (home / "lib" / "src.zip").exists()), None)


def javac_command(jdk: Path, folder: Path, pattern: str) -> list[Any]:
    with zipfile.ZipFile(jdk / "lib" / "src.zip") as archive:
        names = [name for name in archive.namelist() if re.fullmatch(pattern, name)]
        archive.extractall(folder, names)
    return [jdk / "bin" / "javac", "-nowarn", "-d", folder / "classes", "--patch-module",
            f"java.base={folder / 'java.base'}", *(folder / name for name in names)]


def is_hidden(method: str) -> bool:
    """JFR's listing leaves out the frames that Java's stack traces do."""
    return bool(re.search(r"\$\$Lambda|^java\.lang\.invoke\.\w+\$(Holder|D?MH)", method))


def leaves_by_sonde(samples: list[Any]) -> Counter[str]:
    """As JFR, only where the thread is in a Java method, and not in a stub, the VM or JNI."""
    leaves: Counter[str] = Counter()
    for sample in samples:
        frames = [frame for frame in sample["frames"] if not frame["kernel"]]
        if frames and frames[0]["runtime"] and frames[0]["line"]:
            leaves[next(frame["symbol"] for frame in frames
                        if not is_hidden(frame["symbol"] or ""))] += 1
    return leaves


def leaves_by_jfr(jdk: Path, recording: Path) -> Counter[str]:
    text = output_of([jdk / "bin" / "jfr", "print", "--stack-depth", "1", recording])
    return Counter(re.findall(r"stackTrace = \[\s+([\w.$<>]+)\(", text))


def compare(jdk: Path, scratch: Path) -> Iterator[Figure]:
    javac, *arguments = javac_command(jdk, scratch / "large", r"java\.base/java/util/\w+\.java")
    (scratch / "java.jfc").write_text(JFR_SETTINGS)
    jfr = f"-J-XX:StartFlightRecording=filename={scratch}/a.jfr,settings={scratch}/java.jfc"
    measure([SONDE, "record", "-F", "999", "-o", scratch / "a.data", "--", javac, jfr, *arguments])
    samples = [sample for sample in samples_of(scratch / "a.data")
               if any(frame["runtime"] or "anon" in frame["module"] for frame in sample["frames"])]
    yield Figure("jvm: javac's stacks in Java that reach the root",
                 100 * statistics.mean(sample["stop"] == "root" for sample in samples), "%",
                 at_least=99, detail=f"{len(samples)} samples, {jdk}")
    yield Figure("jvm: those with a frame in doubt", 100 * statistics.mean(
        any(frame["runtime"] and not frame["symbol"] for frame in sample["frames"])
        for sample in samples), "%")
    # JFR's own start and end are Java too, which it does not sample.
    in_javac = [sample for sample in samples if any(
        frame["module"].startswith("com.sun.tools.javac") for frame in sample["frames"])]
    ours, theirs = leaves_by_sonde(in_javac), leaves_by_jfr(jdk, scratch / "a.jfr")
    for name, _ in (ours + theirs).most_common(10):
        yield agreement("jvm, from JFR", name, ours, theirs)


def run(scratch: Path) -> Iterator[Figure]:
    jdk = find_jdk()
    if not jdk:
        yield NO_JDK
        return
    yield from compare(jdk, scratch)
