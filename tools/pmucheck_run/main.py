"""From the command line to the exit status."""

from __future__ import annotations

import os
import signal
import sys
from argparse import Namespace

from pmucheck_report import EXIT_USAGE, InputError, Verdict, parse_required, read_baseline

from . import cli, console, explain, listing, matrix, option_check, output, series, single_run, targets
from .errors import SetupError, UsageError

# git bisect run skips a commit at 125, and gives up above 127.
BISECT_SKIP = 125
BISECT_ABORT = 255


def _run(arguments: Namespace) -> int:
    gates = single_run.Gates([known for path in arguments.baseline for known in read_baseline(path)],
                             [feature for text in arguments.require for feature in parse_required(text)],
                             arguments.strict)
    cells = matrix.cells(arguments)
    for cell in cells:
        targets.named(cell.arguments)
    option_check.check(arguments, gates.required)
    with output.claimed(arguments.out) as out:
        try:
            if arguments.dry_run:
                for cell in cells:
                    single_run.dry_run(cell.arguments, output.subfolder(out, cell.folder))
                return 0
            if len(cells) > 1 or arguments.repeat or arguments.until_fail:
                return series.run(arguments, cells, gates, out)
            return single_run.run(cells[0].arguments, gates, out)
        except BrokenPipeError:
            console.say(f"standard output was closed, which ended the run; what it had written is in {out}")
            raise


def _dispatch(argv: list[str]) -> int:
    if sys.stdout is None:
        raise UsageError("standard output is closed; send it to /dev/null to discard it")
    arguments = cli.parse(argv)
    if arguments.list:
        console.show(listing.render(arguments.list))
        return 0
    if arguments.explain:
        console.show(explain.Index().explain(arguments.explain))
        return 0
    return _run(arguments)


def main(argv: list[str]) -> int:
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # nohup ignores SIGHUP on purpose. A shell ignores SIGINT for any background job.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    sys.stderr = sys.stderr or open(os.devnull, "w")
    bisecting = "--bisect" in argv  # even if the rest cannot be parsed
    try:
        status = _dispatch(argv)
    except KeyboardInterrupt:
        status = Verdict.INCOMPLETE.exit_code
    except BrokenPipeError:
        received.append(signal.SIGPIPE)
    except (SetupError, InputError, OSError) as error:
        console.say(str(error))
        if bisecting and isinstance(error, (UsageError, InputError, OSError)):
            return BISECT_ABORT  # no other commit would do better
        status = EXIT_USAGE
    if received:
        # Ending by the signal itself is what stops a shell loop around us.
        signal.signal(received[0], signal.SIG_DFL)
        os.kill(os.getpid(), received[0])
    has_verdict = status in (Verdict.PASS.exit_code, Verdict.FAIL.exit_code)
    return BISECT_SKIP if bisecting and not has_verdict else status
