"""Finds the kernel that --kernel names: one of Debian's, a package, or a built tree."""

from __future__ import annotations

import hashlib
import re
import tempfile
from pathlib import Path
from typing import Sequence

from . import apt, cache, console, programs
from .errors import SetupError, UsageError
from .kernel import Kernel

DEFAULT = "6.12"
SUITES = {"6.1": ["bookworm"], "6.12": ["trixie"], "newest": ["stable-backports", "stable"]}
META_PACKAGE = "linux-image-amd64"
KEPT_MODULES = ("kvm_amd", "kvm_intel")
# Debian splits a kernel into these from 7.0 on, and Ubuntu always has.
_PART = re.compile(r"linux-(?:image|binary|base|modules)(?:-unsigned)?"
                   r"-(\d[^_]*?)(?:-unsigned)?(?:(_.*)\.deb)?")


def _unpack(packages: Sequence[Path], entry: Path) -> None:
    """Keeps only what runs KVM, which is a twentieth of a kernel."""
    with tempfile.TemporaryDirectory(dir=entry) as everything:
        apt.unpack(packages, Path(everything))
        kernel = Kernel(Path(everything))
        modules = [module.path for name in KEPT_MODULES for module in kernel.modules(name)]
        for path in filter(None, {kernel.image, kernel.config_file, kernel.builtin_file, *modules}):
            kept = entry / path.relative_to(everything)
            kept.parent.mkdir(parents=True, exist_ok=True)
            path.rename(kept)


def _parts_needed(archive: apt.Archive, package: str) -> list[str]:
    return [name for name in archive.dependencies(package) if _PART.fullmatch(name)]


def _fetch(series: str) -> Path:
    console.say(f"asking Debian's mirror for the kernel {series}")
    with apt.archive(SUITES[series]) as archive:
        image = next(iter(_parts_needed(archive, META_PACKAGE)), "")
        if not image.startswith("linux-image-" if series == "newest" else f"linux-image-{series}."):
            raise SetupError(f"{SUITES[series][0]} on this mirror does not have it")

        def fill(entry: Path) -> None:
            console.say(f"fetching {image} into {cache.root()}")
            _unpack(archive.download([image, *_parts_needed(archive, image)]), entry)

        return cache.entry(f"{image}_{archive.field(image, 'Version')}", fill)


def _from_package(package: Path) -> Path:
    programs.output(["dpkg-deb", "--info", package.absolute()])
    named = _PART.fullmatch(package.name)
    packages = sorted({package, *(other for other in package.parent.glob("linux-*.deb") if named and (
        part := _PART.fullmatch(other.name)) and part.groups() == named.groups())})
    digest = hashlib.sha256()
    for part_file in packages:
        digest.update(part_file.read_bytes())
    return cache.entry(f"linux-deb-{digest.hexdigest()[:32]}", lambda entry: _unpack(packages, entry))


def find(name: str) -> Kernel:
    path = Path(name)
    try:
        if name in SUITES:
            return Kernel(cache.latest(f"linux-{name}", lambda: _fetch(name)))
        if path.is_dir():
            return Kernel(path)
        if path.is_file() and path.suffix == ".deb":
            return Kernel(_from_package(path))
        raise SetupError("it is neither a directory nor a .deb" if path.exists() else "there is no such file")
    except SetupError as error:
        # --bisect skips a commit whose kernel is not built, and gives up on a name that none would build.
        kind = SetupError if name in SUITES or path.is_dir() or path.suffix == ".deb" else UsageError
        raise kind(f"--kernel {name}: {error}\n--kernel takes {', '.join(SUITES)}, a kernel's .deb or "
                   "a built kernel tree.") from error
