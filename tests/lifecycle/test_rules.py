"""What is refused when a file with Squadron's steps is loaded."""

import pytest

from squadron_gen.project.programs import Invalid, Program

REVIEW = "{review: {name: a, template: slice}}"
OTHER = "{review: {name: b, template: slice}}"
ADDRESSED = "{gate: {policy: findings-addressed, review_from: a}}"


def loop(*steps, more=""):
    return (
        f"{{loop: {{max: 2, until: review.pass, {more}steps: [{', '.join(steps)}]}}}}"
    )


def each(step, source="cf.unfinished_slices()"):
    return f"{{each: {{source: '{source}', as: slice, steps: [{step}]}}}}"


COMMITS = "commit_each_iteration: true, "
CASES = {
    '"design" needs "phase"': "{design: {model: opus}}",
    'did you mean "on-fail"': each("{tasks: {phase: 5, checkpoint: onfail}}"),
    'write "{model}"': "{design: {phase: 4, model: {model}}}",
    '"review" must be a map': "{review: code}",
    '"review" needs "template"': loop("{review: {model: opus}}"),
    '"loop" needs "max"': "{loop: {until: review.pass, steps: [{devlog: auto}]}}",
    "cannot repeat another loop": loop(loop(REVIEW)),
    "a loop cannot repeat": loop("{dispatch: {loop: {max: 2}}}"),
    '"a" and "b" each give a verdict': loop(REVIEW, OTHER),
    '"design-0" already commits': loop("{design: {phase: 4}}", more=COMMITS),
    "needs a commit in each round": loop(REVIEW, ADDRESSED),
    '"a" has not run when': loop(ADDRESSED, REVIEW, more=COMMITS),
    '"a" is outside the loop': f"{REVIEW}, {loop(ADDRESSED, more=COMMITS)}",
    "no verdict outside its loop": f"{loop(REVIEW)}, {ADDRESSED}",
    'no step is called "a"': each(ADDRESSED),
    'needs "judge_from"': f"{REVIEW}, {{gate: {{review_from: a}}}}",
    'takes no "judge_from"': f"{REVIEW}, {ADDRESSED[:-2]}, judge_from: a}}}}",
    'takes no "judge"': f"{REVIEW}, {{gate: {{review_from: a, judge_from: a, judge: {{}}}}}}",
    'no source is called "cf.slices"': each(REVIEW, "cf.slices()"),
    "this is not a source": each(REVIEW, "slices"),
    'a pool needs "n"': f"{{fan_out: {{models: 'pool:high', inner: {REVIEW}}}}}",
    "cannot hold another": f"{{fan_out: {{models: [a], inner: {{fan_out: {{models: [a], inner: {REVIEW}}}}}}}}}",
    'needs "content"': "{devlog: explicit}",
    'did you mean "clipboard"': "{summary: {emit: [clipbord]}}",
}


@pytest.mark.parametrize(("message", "steps"), CASES.items(), ids=list(CASES))
def test_a_mistake_is_reported_where_it_stands(tmp_path, message, steps):
    path = tmp_path / "bad.yaml"
    path.write_text(f"name: bad\nparams: {{slice: required}}\nsteps: [{steps}]\n")
    with pytest.raises(Invalid) as caught:
        Program(path)
    assert message in str(caught.value) and "bad.yaml:3:" in str(caught.value)
