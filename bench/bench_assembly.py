"""Code without unwind tables: the share of stacks that reach the root in codecs, BLAS and musl."""

import os
import platform
import shutil
from pathlib import Path
from typing import Any, Iterator

from harness import ROOT, SONDE, Command, Figure, info, is_installed, measure, output_of

WORKLOADS = ROOT / "bench" / "workloads"
FFMPEG = ["ffmpeg", "-nostdin", "-y", "-v", "error"]
PICTURES = ["-f", "lavfi", "-i", "testsrc2=s=640x360:d=0.6,noise=alls=12:allf=t"]
DISCARD = ["-f", "null", "-"]
ENCODERS: dict[str, list[str]] = {
    "libx264": [], "libx265": [], "libvpx": [], "libvpx-vp9": ["-cpu-used", "5"],
    "libsvtav1": ["-preset", "10"], "mpeg4": []}
MUSL = Path("/usr/lib/x86_64-linux-musl/libc.so")


def share_at_root(name: str, command: Command, goal: float, **options: Any) -> Figure:
    measure([SONDE, "record", "-F", "4000", "--", *command], **options)
    stops = info(Path("sonde.data"))["stops"]
    total = sum(stops.values())
    others = ", ".join(f"{count} {stop}" for stop, count in stops.items() if stop != "root")
    return Figure(f"{name}: stacks that reach the root", 100 * stops.get("root", 0) / total, "%",
                  at_least=goal, detail=f"of {total}; {others or 'no others'}")


def codecs() -> Iterator[Figure]:
    if not is_installed("ffmpeg"):
        yield Figure("ffmpeg", None, detail="install ffmpeg")
        return
    for codec, options in ENCODERS.items():
        video = f"{codec}.mkv"
        yield share_at_root(f"ffmpeg, encoding with {codec}",
                            [*FFMPEG, *PICTURES, "-c:v", codec, *options, video], 95)
        decoder = ["-c:v", "libdav1d"] if codec == "libsvtav1" else []
        yield share_at_root(f"ffmpeg, decoding what {codec} made",
                            [*FFMPEG, "-stream_loop", "9", *decoder, "-i", video, *DISCARD], 95)


def blas() -> Iterator[Figure]:
    library = output_of(["gcc", "-print-file-name=libopenblas.so.0"]).strip()
    if not Path(library).exists():
        yield Figure("OpenBLAS", None, detail="install libopenblas0-pthread")
        return
    measure(["gcc", "-O2", "-o", "dgemm", WORKLOADS / "dgemm.c", library])
    features = Path("/proc/cpuinfo").read_text().split()
    for core, feature in ("Nehalem", "sse4_2"), ("Haswell", "avx2"), ("SkylakeX", "avx512vl"):
        name = f"OpenBLAS, dgemm for {core}"
        yield (share_at_root(name, ["./dgemm"], 95, env=os.environ | {"OPENBLAS_CORETYPE": core})
               if feature in features else Figure(name, None, detail=f"the CPU lacks {feature}"))


def musl() -> Iterator[Figure]:
    """Debian's musl stands in for Alpine's, which is stripped and has no tables."""
    if not is_installed("musl-gcc"):
        yield Figure("musl", None, detail="install musl-tools")
        return
    loader = Path(shutil.copy(MUSL, "ld-musl-x86_64.so.1")).resolve()
    measure(["strip", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "-R", ".gnu_debuglink",
             "-R", ".note.gnu.build-id", loader])
    for name, link in ("dynamic", f"-Wl,--dynamic-linker={loader}"), ("static", "-static"):
        measure(["musl-gcc", "-Os", "-s", "-D_GNU_SOURCE", "-o", name, WORKLOADS / "libc_mix.c",
                 link])
        yield share_at_root(f"musl without tables, {name}", [f"./{name}"], 99)


def run(scratch: Path) -> Iterator[Figure]:
    if platform.machine() != "x86_64":
        yield Figure("assembly", None, detail="it measures x86-64 code")
        return
    yield from codecs()
    yield from blas()
    yield from musl()
