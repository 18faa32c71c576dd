"""A value is one piece of text in every context, as the real /bin/sh sees it."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from squadron_gen.runtime.task.context import RunChannel, TaskContext
from squadron_gen.runtime.task.step import Step
from squadron_gen.runtime.values.environment import StepEnvironment
from squadron_gen.syntax.shell import Slot, insert_variables

# In a command § is the placeholder; in its expected output, the value.
CONTEXTS = {
    "printf '<%s>' §": "<§>",
    "printf '<%s>' a§b§": "<a§b§>",
    'printf "<%s>" "§"': "<§>",
    'printf "<%s>" "a\\"§_b $§ \\§"': '<a"§_b $§ \\§>',
    "printf '<%s>' '§' 'a\"§§$x'": '<§><a"§§$x>',
    "printf '<%s>' \\§ \\'§": "<§><'§>",
    "printf '<%s>' \"$(printf '%s.' § '§' \"§\")\"": "<§.§.§.>",
    'printf "<%s>" "$( (printf "%s." §) )§"': "<§.§>",
    'printf "<%s>" "`printf \'%s.\' § \\"§\\"`"': "<§.§.>",
    'x=`printf "%s." "\\`printf %s. §\\`"`; printf "<%s>" "$x"': "<§..>",
    'printf "<%s>" "$(case a in a) printf %s. §;; (b) :;; esac) §"': "<§. §>",
    'printf "<%s>" ${none:-§} "${none:-§}" ${none:-\'§\'} "${none:-\'§\'}"': "<§><§><§><'§'>",
    'x=§.; printf "<%s>" "${x#§}" "${x#\'§\'}"': "<.><.>",
    "# it's §\nprintf '<%s>' a#§ # §": "<a#§>",
    "cat <<END\n<§ '§' \"§\" \\$x $(printf %s. §)>\nEND": "<§ '§' \"§\" $x §.>",
    "cat <<'END'\n<§ $x `y` \\ \\§\\\n>\nEND\nprintf '<%s>' §": "<§ $x `y` \\ \\§\\\n>\n<§>",
    'cat <<-"the end"\n\t<§>\n\tEND\n\tthe end': "<§>\nEND",
    "cat <<A; cat <<\\B\n<§\nA\n$§>\nB": "<§\n$§>",
    "cat <<'A'\n<it's\nA\nprintf '%s>' §": "<it's\n§>",
    'printf "%s" "$(cat <<\'END\'\n<(§ it\'s>\nEND\n)"': "<(§ it's>",
    "f() { printf '<%s>' § \"$1\"; }; f §; for x in §; do printf '<%s>' \"$x\"; done": "<§><§><§>",
    "printf '<%s>' $((1 << 2))§": "<4§>",
    "case § in §) printf '<same>';; esac": "<same>",
}
HOSTILE = (
    "it's \"q\" `touch leaked` $(touch leaked) \\ * ~ ; touch leaked\nEND\nA\n\t$x '"
)
values = st.text(
    st.sampled_from("'\"`$\\\n\t *?[]{}();&|<>#~!-=END")
    | st.characters(min_codepoint=1, codec="utf-8")
)


@pytest.mark.parametrize("command", CONTEXTS)
@settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(value=values)
@example(value=HOSTILE)
@example(value="")
def test_a_value_prints_back_unchanged(tmp_path, command, value):
    first, *rest = command.split("§")
    script = insert_variables(
        [first, *(piece for text in rest for piece in (Slot("sq_v"), text))]
    )
    result = Step(TaskContext("a", StepEnvironment(str(tmp_path)), RunChannel())).shell(
        script.text, sq_v=value
    )
    assert result.stdout == CONTEXTS[command].replace("§", value)
    assert list(tmp_path.iterdir()) == []


def test_a_nul_is_refused_by_name(offline):
    run = offline(
        "name: a\nargs: {x: }\nsteps:\n- id: a\n  run: echo ${args.x}", {"x": "a\0b"}
    )
    assert '"x" holds a NUL' in run.json["error"]


def test_endless_output_is_cut_off(offline):
    assert "50 MiB" in offline("name: a\nsteps: [{id: a, run: yes}]").json["error"]
