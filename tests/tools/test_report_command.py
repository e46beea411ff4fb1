"""pmucheck-report as a command: its exit codes, its errors, and what each verb writes."""

import json
import os
import re
import subprocess
import xml.etree.ElementTree as ET

import jsonschema
import pytest
from pmucheck_report import MODEL_NOTICE
from report_samples import HOSTILE, ROOT, TOOL, cost, cut_in, finding, sample, tool

VERBS = ["summary", "junit", "json", "html", "diff"]
MIXED = sample({"lbr.chain": finding(), "pebs.reload": finding(), "enum.odd": finding("advisory"),
                "smp.stuck": finding("error"), "cost.rdpmc": cost(1400)})
BY_EXIT_CODE = {0: sample(), 1: MIXED, 3: cut_in(sample(), "pebs.records"), 77: sample(verdict="NO-PMU")}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.tap").write_bytes(sample())
    (tmp_path / "known.txt").write_text("pebs.reload fixed upstream\ncounter.counts long gone\n")


def convert(verb, log, *flags):
    return tool(verb, *flags, *(["good.tap"] if verb == "diff" else []), "-", stdin=log)


def runs_in(output):
    document = json.loads(output)
    jsonschema.validate(document, json.loads((ROOT / "docs" / "report.schema.json").read_text()))
    return document["runs"]


@pytest.mark.parametrize("verb", VERBS)
def test_the_exit_code_is_the_verdict(verb):
    no_pmu = 1 if verb == "diff" else 77  # the old run had one
    assert [convert(verb, log)[0] for log in BY_EXIT_CODE.values()] == [0, 1, 3, no_pmu]


@pytest.mark.parametrize("verb", VERBS)
def test_a_run_on_the_model_is_labelled(verb):
    assert MODEL_NOTICE in convert(verb, sample(header={"hypervisor": "pmucheck-ref"}))[1]
    assert MODEL_NOTICE in convert(verb, sample(header={"hypervisor": "none", "brand": "pmucheck-ref"}))[1]
    assert "reference model" not in convert(verb, sample())[1]


@pytest.mark.parametrize("verb", VERBS)
def test_no_control_character_reaches_the_output(verb):
    labels = ["--label", "\x1b[2J\u202e"] * (2 if verb == "diff" else 1)
    code, output, _ = convert(verb, sample({"lbr.chain": finding(message=HOSTILE)}), *labels)
    assert code == 1 and "document.title" in output
    assert output.replace("\n", "").isprintable()


def test_the_summary_explains_its_terse_words():
    assert "switch its virtual PMU on" in " ".join(convert("summary", BY_EXIT_CODE[77])[1].split())
    timed = {"cost.rdpmc": cost(40, access="unclear")}
    on_model = convert("summary", sample(timed, header={"hypervisor": "pmucheck-ref"}))[1]
    assert "Costs (made up" in on_model and "p99 80, unclear whether trapped" in on_model
    assert "virtual PMU" not in on_model and "made up" not in convert("summary", sample(timed))[1]


def test_the_summary_gives_findings_costs_capabilities_and_the_verdict():
    _, output, _ = convert("summary", MIXED, "--baseline", "known.txt", "--require", "ibs")
    parts = ["CPU:        GenuineIntel", "FAIL lbr.chain\n  it went wrong", "impact:   perf counts wrongly",
             "ERROR smp.stuck", "ADVISORY enum.odd", "KNOWN pebs.reload", "accepted: fixed upstream",
             "cost.rdpmc  1,400 cycles, p99 2,800, trapped", "branch stacks     broken      lbr.chain failed",
             "Required feature ibs is missing", "counter.counts now passes"]
    places = [output.index(part) for part in parts]
    assert places == sorted(places)
    assert output.endswith("Verdict: FAIL (8 passed, 2 failed, 1 advisory, 1 skipped, 1 error; "
                           "1 accepted by the baseline)\n")


def test_junit_shows_each_outcome():
    suite = ET.fromstring(convert("junit", MIXED, "--baseline", "known.txt", "--require", "ibs")[1])[0]
    marked = {case.get("name"): child.tag for case in suite.iter("testcase") for child in case
              if child.tag != "system-out"}
    assert marked == {"lbr.chain": "failure", "pebs.reload": "skipped", "ibs.op.samples": "skipped",
                      "smp.stuck": "error", "require.ibs": "failure"}
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["14", "2", "1", "2"]


@pytest.mark.parametrize("log, name", [
    (BY_EXIT_CODE[3], "pebs.records"), (b"", "report.complete"),
    (sample(verdict="INCOMPLETE"), "report.complete"),
], ids=["cut", "empty", "nothing ran"])
def test_junit_of_an_incomplete_run_holds_an_error(log, name):
    assert ET.fromstring(convert("junit", log)[1]).find(".//testcase[error]").get("name") == name


def test_subject_text_stays_text_in_xml_and_json():
    brand = '"><testcase name="x"/> & </property>'
    log = sample({"lbr.chain": finding(message=HOSTILE)}, header={"brand": brand})
    suites = ET.fromstring(convert("junit", log)[1])
    assert suites.find(".//property[@name='brand']").get("value") == brand
    assert suites.find(".//failure").get("message").endswith("]]> &amp; \"'\\ \\x1b[2J\\x00\\x9b")
    [run] = runs_in(convert("json", log)[1])
    assert (run["header"]["brand"], run["results"][8]["details"]["message"]) == (brand, HOSTILE)


def test_json_follows_its_schema():
    log = b"".join(BY_EXIT_CODE.values())
    runs = runs_in(convert("json", log, "--baseline", "known.txt", "--require", "pebs")[1])
    assert [run["verdict"] for run in runs] == ["PASS", "FAIL", "INCOMPLETE", "NO-PMU"]
    assert runs[1]["results"][7]["accepted"] == "fixed upstream"
    assert runs[1]["gate"]["now_passing"] == ["counter.counts"]
    assert runs[2]["running"] == "pebs.records"


def test_every_boot_counts_unless_one_is_chosen():
    log = BY_EXIT_CODE[3] + sample()
    code, output, _ = convert("summary", log)
    assert code == 3 and "INCOMPLETE  standard input (boot 1 of 2)" in output
    assert [convert("summary", log, "--boot", boot)[0] for boot in ("1", "2", "last", "3")] == [3, 0, 0, 2]
    code, output, _ = convert("diff", log)
    assert code == 0 and "(boot 2 of 2)" in output


def test_two_boots_of_one_log_can_be_compared(tmp_path):
    (tmp_path / "both.log").write_bytes(sample() + MIXED)
    code, output, _ = tool("diff", "--boot", "1", "--boot", "2", "both.log", "both.log")
    assert code == 1 and "lbr.chain: pass -> fail" in output


def test_the_worst_of_very_many_boots_is_kept():
    code, output, errors = convert("json", sample() + MIXED + sample() * 98)
    assert [run["boot"] for run in runs_in(output)] == [2, *range(69, 101)]
    assert code == 1 and "showing 33 of 100 boots" in errors


def test_runs_are_named_by_what_tells_their_paths_apart(tmp_path):
    paths = [tmp_path / host / "out" / "report.tap" for host in ("metal", "kvm")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(sample())
    assert [run["label"] for run in runs_in(tool("json", *paths)[1])] == ["metal", "kvm"]


def test_a_log_without_a_report_is_incomplete():
    code, output, errors = tool("json", "good.tap", "known.txt")
    assert code == 3 and "known.txt: no pmucheck report found" in errors
    assert runs_in(output)[1]["problems"] == ["The log holds no pmucheck report."]


@pytest.mark.parametrize("arguments, cause", [
    (["summary", "lost.tap"], "lost.tap: No such file"),
    (["json", "good.tap", "lost.tap"], "lost.tap: No such file"),
    (["summary", "."], ".: a folder with no report.tap"),
    (["good.tap"], "pmucheck-report summary good.tap"),
    (["summary", "-", "-"], "only once"),
    (["summary", "--baseline", "lost.txt", "good.tap"], "lost.txt: No such file"),
    (["summary", "--require", "pbes", "good.tap"], "no feature is called pbes"),
    (["summary", "--boot", "0", "good.tap"], "not a number from 1"),
    (["html", "--label", "a", "good.tap", "good.tap"], "once for each log"),
    (["diff", "good.tap"], "NEW"),
    (["diff", "--boot", "all", "good.tap", "good.tap"], "one boot of each log"),
    ([], "VERB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_usage_exits_with_2_and_its_cause(arguments, cause):
    code, output, errors = tool(*arguments)
    assert (code, output) == (2, "")
    assert cause in errors and "Traceback" not in errors


def test_output_that_cannot_be_written_is_an_error_but_a_closed_pipe_is_not():
    read_end, closed_pipe = os.pipe()
    os.close(read_end)
    with open("/dev/full", "wb") as full, open(closed_pipe, "wb") as pipe:
        failed, piped = (subprocess.run([TOOL, "html", "good.tap"], stdout=output, stderr=subprocess.PIPE)
                         for output in (full, pipe))
    assert failed.returncode == 2 and b"/dev/full: No space left" in failed.stderr
    assert (piped.returncode, piped.stderr) == (0, b"")


@pytest.mark.parametrize("words, status, said", [
    ("summary good.tap >&-", 2, "standard output: it is closed"),
    ("--help >/dev/full", 2, "No space left"),
    ("summary lost.tap 2>/dev/full", 2, ""),
    ("summary known.txt 2>&-", 3, ""),
])
def test_a_closed_or_full_stream_never_looks_like_fail(words, status, said):
    done = subprocess.run(["sh", "-c", f'"$0" {words}', TOOL], capture_output=True, text=True)
    assert done.returncode == status and said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("verb", VERBS)
def test_a_narrowed_run_is_marked_as_partial(verb):
    output = convert(verb, sample(header={"options": "only=pebs.* effort=2"}))[1]
    assert re.search(r'partial"?: "?only=pebs\.\*(?! effort)', output)


def test_a_folder_stands_for_its_report_and_a_label_names_it(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.tap").write_bytes(sample(header={"label": "rack7"}))
    code, output, _ = tool("diff", "good.tap", "out")
    assert code == 0 and "New: rack7 (out): PASS" in output
    (tmp_path / "out").rename(tmp_path / "rack71")
    assert runs_in(tool("json", "rack71")[1])[0]["label"] == "rack7 (rack71)"


def test_the_version_is_found_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(TOOL)
    output = subprocess.check_output([tmp_path / "link", "--version"], text=True)
    assert output == f"pmucheck-report {(ROOT / 'VERSION').read_text()}"
