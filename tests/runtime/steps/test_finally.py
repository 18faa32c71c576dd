"""`finally`, and what `$run` tells it and the other steps."""

import pytest

from squadron_gen.runtime.session.mode import Changed

TELL = """
finally:
  - {id: tell, run: 'echo "%s ${run.status}:${run.error}" >> log'}
"""
MAIN = """
name: main
steps:
  - {id: first, run: echo first >> log}
  - {id: check, run: "test ! -f broken || { echo red >&2; exit 3; }; echo green"}
""" + TELL % "main"
GATED = MAIN.replace(
    "  - {id: check",
    "  - {id: ask, gate: {prompt: Go?, onReject: fail}}\n  - {id: check",
)
FAILED = "main failed:Command failed (exit 3): red"


def child(steps):
    return {"kid.yaml": f"name: kid\nsteps: {steps}" + TELL % "kid"}


def test_it_runs_once_at_the_end_and_is_not_the_output(offline):
    run = offline(MAIN).resume()
    assert run.lines() == ["first", "main completed:"]
    assert (run.output, run.statuses["tell"]) == ("green", "completed")


def test_it_runs_again_at_each_end_of_a_resumed_run(offline, tmp_path):
    run = offline(MAIN, files={"broken": ""})
    assert (run.status, run.json["error"]) == ("failed", FAILED.partition(":")[2])
    run.resume()
    (tmp_path / "broken").unlink()
    assert run.resume().status == "completed"
    assert run.lines() == ["first", FAILED, FAILED, "main completed:"]


def test_an_edit_that_lets_the_run_complete_gives_it_a_new_end(offline):
    run = offline(MAIN, files={"broken": ""})
    run.edit("{id: check,", "{id: check, when: false,")
    assert run.resume().lines() == ["first", FAILED, "main completed:"]


def test_a_pause_is_no_end(offline):
    run = offline(GATED)
    assert (run.status, run.lines()) == ("halted", ["first"])
    assert run.answer().lines() == ["first", "main completed:"]


def test_a_rejection_ends_the_run_once(offline):
    run = offline(GATED).answer(False, comment="too soon").resume()
    assert run.lines() == ["first", 'main failed:Gate "ask" was rejected: too soon']


def test_a_cancelled_run_does_nothing_else_even_if_its_gate_has_a_yes(offline):
    (run := offline(GATED)).decide()
    assert run.cancel().status == "cancelled"
    assert run.lines() == ["first", "main cancelled:"]
    assert run.statuses["check"] != "completed"


SECOND = "  - {id: clean, run: test -f mended && echo clean >> log}\n"


def test_its_own_failure_fails_the_run_and_only_that_step_is_redone(offline, tmp_path):
    run = offline(MAIN + SECOND)
    assert (run.status, run.statuses["clean"]) == ("failed", "failed")
    (tmp_path / "mended").touch()
    assert run.resume().status == "completed"
    assert run.lines() == ["first", "main completed:", "clean"]


@pytest.mark.parametrize("cause", ["a command", "a rejection"])
def test_its_failure_hides_no_earlier_error(offline, tmp_path, cause):
    run = offline(GATED + SECOND, files={"broken": ""}).answer(cause == "a command")
    error = run.json["error"]
    assert "red" in error or "rejected" in error
    assert '"finally" failed too' in run.warnings[0]
    (tmp_path / "mended").touch()
    assert (run.resume().json["error"], run.lines()[-1]) == (error, "clean")


ASKING = "  - {id: keep, gate: Drop it?}\n  - {id: drop, when: $keep.approved, run: echo drop >> log}\n"


def test_a_gate_in_it_keeps_the_failure_for_afterwards(offline, tmp_path):
    run = offline(MAIN + ASKING, files={"broken": ""})
    assert run.prompts == ["Drop it?"]
    (tmp_path / "broken").unlink()
    assert run.answer().status == "failed"
    assert run.lines() == ["first", FAILED, "drop"]
    # That yes was for the last end.
    assert run.resume().prompts == ["Drop it?"]


def test_a_cancelled_run_waits_for_nobody_and_repeats_nothing(offline):
    run = offline(MAIN + ASKING).cancel()
    assert (run.status, run.lines()) == ("cancelled", ["first", "main completed:"])
    assert "a cancelled run waits for nobody" in run.warnings[0]


def test_it_reads_the_results_and_variables_that_there_are(offline):
    run = offline("""
        name: main
        args: {word: {default: hello}}
        env: {PLACE: here}
        steps:
          - id: both
            parallel: {branches: {a: [{id: inner, run: echo inner}]}}
          - {id: fails, run: "echo out; exit 4"}
          - {id: never, run: echo never}
        finally:
          - id: tell
            when: $fails.status == "failed"
            run: echo ${args.word} $PLACE ${inner.stdout} ${fails.exitCode} ${never.stdout | default("-")}
          - {id: again, transform: $tell.stdout}
    """)
    assert run.json["steps"]["again"]["output"] == "hello here inner 4 -"


def test_a_sub_pipeline_cleans_up_before_its_caller_goes_on(offline, tmp_path):
    text = (
        "name: main\nsteps: [{id: k, pipeline: kid.yaml}, {id: z, run: echo z >> log}]"
    )
    files = child("[{id: a, run: test -f mended && echo a}]")
    run = offline(text + TELL % "main", files=files)
    (tmp_path / "mended").touch()
    assert [line.partition(":")[0] for line in run.resume().lines()] == [
        *("kid failed", "main failed", "kid completed", "z", "main completed")
    ]
    assert run.json["steps"]["k"]["output"] == "a"


def test_a_tolerated_failure_of_a_sub_pipeline_is_not_cleaned_up_twice(offline):
    steps = "[{id: k, pipeline: kid.yaml, onError: continue}, {id: g, gate: Go?}]"
    run = offline(f"name: main\nsteps: {steps}", files=child("[{id: a, run: exit 1}]"))
    assert len(run.answer().lines()) == 1


def test_a_sub_pipeline_that_times_out_still_has_time_to_clean_up(offline):
    text = "name: main\nsteps: [{id: k, pipeline: kid.yaml, timeout: 0.2s}]"
    run = offline(text, files=child("[{id: a, run: sleep 30}]"))
    assert run.status == "failed" and run.lines()[0].startswith("kid failed")


@pytest.mark.parametrize(
    "steps", ["[{id: g, gate: Go?}]", "[{id: w, wait: 1h}]"], ids=["gate", "wait"]
)
def test_a_sub_pipeline_that_another_branch_ends_is_cancelled(offline, tmp_path, steps):
    run = offline(
        """
        name: main
        steps:
          - id: both
            parallel:
              branches:
                a: [{id: k, pipeline: kid.yaml}]
                b: [{id: b, run: "sleep 0.5; exit 1"}]
        """,
        files=child(steps),
    )
    assert (run.status, run.lines()) == ("failed", ["kid cancelled:"])
    assert run.resume().lines() == ["kid cancelled:"] * 2


def test_cancelling_cleans_up_from_the_inside_out(offline):
    text = "name: main\nsteps: [{id: k, pipeline: kid.yaml}]" + TELL % "main"
    run = offline(text, files=child("[{id: g, gate: Go?}]")).cancel()
    assert run.lines() == ["kid cancelled:", "main cancelled:"]


def test_an_edit_to_it_is_shown_at_a_gate_and_refused_once_it_has_run(offline):
    run = offline(GATED + ASKING)
    run.edit("main ${run", "now ${run")
    assert "now" in run.answer().outcome.waiting[0].differs
    assert run.answer().lines()[-1] == "now completed:"
    run.edit("now ${run", "later ${run")
    with pytest.raises(Changed, match="finally/tell"):
        run.resume()


def test_reading_the_run_does_not_make_a_step_look_changed(offline, model):
    model.respond = lambda seen: "done"
    run = offline("""
        name: main
        env: {RUN: "${run.id}"}
        steps:
          - {id: one, spawn: {agent: anthropic, model: sonnet, task: One}}
          - {id: say, run: "echo $RUN ${run.id} ${run.costUsd} ${run.url} >> log"}
          - {id: two, spawn: {agent: anthropic, model: sonnet, task: Two}}
          - {id: ask, gate: "Spent ${run.costUsd}"}
          - {id: cost, when: $ask.approved && $run.costUsd > 0, transform: $run.costUsd}
    """).answer()
    ((first, second, cost),) = map(str.split, run.lines())
    assert first == second == run.id
    assert 0 < float(cost) < run.output == run.json["usage"]["costUsd"]


@pytest.mark.parametrize(
    "steps",
    [
        "[{id: run, transform: {id: mine}}, {id: b, transform: $run.id}]",
        "[{id: a, output: run, transform: {id: mine}}, {id: b, transform: $run.id}]",
        "[{id: a, loop: {over: [{id: mine}], as: run, steps: [{id: b, transform: $run.id}]}}]",
    ],
)
def test_a_name_of_the_file_wins_over_the_run(offline, steps):
    assert offline(f"name: main\nsteps: {steps}").output in ("mine", ["mine"])


def test_a_gate_in_one_list_does_not_keep_the_next_from_running(offline):
    kid = "name: kid\nsteps: [{id: g, gate: Go?}]\nfinally: [{id: h, gate: Drop?}]"
    text = "name: main\nsteps: [{id: k, pipeline: kid.yaml}]" + TELL % "main"
    run = offline(text, files={"kid.yaml": kid}).cancel()
    assert run.lines() == ["main cancelled:"] and "k/finally/h" in run.warnings[-1]


def test_an_attempt_is_cleaned_up_before_the_next(offline):
    run = offline(
        """
        name: main
        steps:
          - id: both
            retry: {max: 2, delayMs: 0}
            parallel:
              branches:
                a: [{id: k, pipeline: kid.yaml}]
                b: [{id: b, run: "sleep 0.5; test -f tried || ! touch tried"}]
        """,
        files=child("[{id: up, run: echo up >> log}, {id: g, gate: Go?}]"),
    ).answer()
    assert run.lines() == ["up", "kid cancelled:", "up", "kid completed:"]


def test_redoing_earlier_work_does_not_clean_a_sub_pipeline_up_again(offline):
    steps = "[{id: a, run: echo old}, {id: k, pipeline: kid.yaml}, {id: g, gate: Go?}]"
    run = offline(f"name: main\nsteps: {steps}", files=child("[{id: a, run: ls}]"))
    run.edit("old", "new")
    assert run.resume(accept_changes=True).lines() == ["kid completed:"]


def test_another_error_is_another_end(offline):
    loop = "{id: %s, loop: {over: $a.stdout, steps: [{id: %s, run: ls}]}}"
    steps = f"[{{id: a, run: echo text}}, {loop % ('l', 'x')}, {loop % ('m', 'y')}]"
    run = offline(f"name: main\nsteps: {steps}" + TELL % "main")
    run.edit("l, loop: {over: $a.stdout", "l, loop: {over: 0")
    assert len(set(run.resume().lines())) == 2
