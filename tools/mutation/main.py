"""Plants faults in the lowerings, one at a time and in memory, and counts those that their family's tests catch."""

from __future__ import annotations

import argparse
import contextlib
import gc
import json
import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from atenforge import ops
from atenforge.conformance.spec.families import family_names, package_of

from .hunt import Hunt
from .mutants import Module, mutants_of, sample
from .survivors import GOAL, Survivors

_HERE = Path(__file__).parent
_KILLERS = "killers.json"
# A wrong size can ask for any amount.
_MOST_MEMORY = 8 << 30


def lowering_modules() -> Iterator[Module]:
    for family in family_names():
        folder = Path(ops.__file__).parent / family
        for path in sorted(folder.rglob("*.py")):
            if not path.stem.endswith(("cases", "samples", "_test", "__init__")):
                name = ".".join((package_of(family), *path.relative_to(folder).with_suffix("").parts))
                yield Module(family, name, str(path), path.read_text())


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="the size of the sample")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", nargs="+", choices=family_names(), help="only the sample's mutants in these")
    parser.add_argument("--mutant", nargs="+", metavar="ID", help="these, in place of the sample")
    parser.add_argument("--budget", type=int, default=1000, help="the most samples that one mutant runs")
    parser.add_argument("--skip-listed", action="store_true", help="take survivors.toml's mutants to survive still")
    parser.add_argument("--output", type=Path, help=f"a folder for {_KILLERS}, which the next run there tries first")
    parser.add_argument("--list", action="store_true", help="print the mutants, and run nothing")
    return parser.parse_args()


def main() -> int:
    options = _arguments()
    gc.disable()  # Until the hunt starts: what is imported and parsed lives to the end.
    modules = list(lowering_modules())
    mutants = {mutant.id: mutant for module in modules for mutant in mutants_of(module)}
    if unknown := set(options.mutant or ()) - mutants.keys():
        sys.exit(f"there is no mutant {min(unknown)}")
    chosen = [mutants[name] for name in options.mutant or ()] or sample(mutants.values(), options.count, options.seed)
    chosen = [mutant for mutant in chosen if not options.family or mutant.module.family in options.family]
    print(f"{len(chosen)} of {len(mutants)} mutants")
    if options.list:
        print(*chosen, sep="\n")
        return 0

    output = (options.output or Path(tempfile.mkdtemp(prefix="mutation-"))).resolve()
    output.mkdir(parents=True, exist_ok=True)
    checkout = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")).resolve()
    os.chdir(output)  # Whatever a test writes stays out of the checkout.
    files = [folder / _KILLERS for folder in (_HERE, output) if (folder / _KILLERS).exists()]
    remembered = {name: check for file in files for name, check in json.loads(file.read_text()).items()}
    remembered = {name: check for name, check in remembered.items() if name in mutants}
    survivors = Survivors.read(_HERE / "survivors.toml")

    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    killers: dict[str, str | None] = dict.fromkeys(mutant.id for mutant in chosen)
    with contextlib.closing(Hunt(modules, checkout, options.budget)) as hunt:
        for mutant in chosen:
            if options.skip_listed and mutant.id in survivors.ids:
                continue
            killer, reached, samples = hunt.judge(mutant, remembered.get(mutant.id))
            killers[mutant.id] = killer
            fate = f"caught by {killer}" if killer else "SURVIVED" if reached else "SURVIVED, never reached,"
            print(f"{mutant}\n    {fate} after {samples} samples", flush=True)
            if killer:
                remembered[mutant.id] = killer
                (output / _KILLERS).write_text(json.dumps(remembered, indent=0, sort_keys=True) + "\n")

    problems = survivors.problems(killers, mutants)
    caught, changing = survivors.score(killers)
    print(*(f"{check} fails with no mutant" for check, failed in hunt.broken.items() if failed), *problems, sep="\n")
    print(f"caught {caught} of the {changing} that change behaviour; the list excuses {len(chosen) - changing}")
    print(f"the checks that caught them are in {output / _KILLERS}")
    return int(bool(problems) or caught < GOAL * changing)


if __name__ == "__main__":
    sys.exit(main())
