"""A later command gets the very secret that a step printed, and no other."""

import pytest

ONE, TWO = "made-up-0ne-4821", "made-up-tw0-9377"
SERVICES = {"a/.env": f"API_KEY={ONE}\n", "b/.env": f"API_KEY={TWO}\n"}
ACROSS_FOLDERS = """
    name: main
    steps:
      - {id: show, run: cat .env, cwd: a}
      - {id: between, BETWEEN}
      - {id: use, run: 'echo ${show.stdout} | tee ../log', cwd: b}
"""


def is_kept(run, *keys):
    return any(key in f"{run.store.read('')} {run.json}" for key in keys)


def test_a_key_that_was_replaced_meanwhile_arrives_as_it_was(offline):
    run = offline(
        """
        name: main
        steps:
          - {id: old, run: cat .env}
          - {id: rotate, run: cp next .env; cat .env}
          - {id: use, run: 'echo ${old.stdout} ${rotate.stdout} | tee log'}
        """,
        files={".env": f"API_KEY={ONE}\n", "next": f"API_KEY={TWO}\n"},
    )
    assert run.lines() == [f"API_KEY={ONE} API_KEY={TWO}"]
    assert not is_kept(run, ONE, TWO)


def test_a_step_in_another_folder_gets_the_key_that_was_printed(offline):
    run = offline(ACROSS_FOLDERS.replace("BETWEEN", "run: 'true'"), files=SERVICES)
    assert run.lines() == [f"API_KEY={ONE}"] and not is_kept(run, ONE)


def test_after_a_resume_no_namesake_takes_the_place_of_a_key(offline):
    run = offline(ACROSS_FOLDERS.replace("BETWEEN", "gate: Go"), files=SERVICES)
    assert "API_KEY" in run.answer().json["error"] and run.lines() == []


def test_a_key_in_the_env_of_one_step_is_masked_and_handed_on(offline):
    run = offline(f"""
        name: main
        steps:
          - {{id: show, run: printenv API_TOKEN, env: {{API_TOKEN: {ONE}}}}}
          - {{id: use, run: 'echo ${{show.stdout}} | tee log'}}
    """)
    assert run.lines() == [ONE] and not is_kept(run, ONE)


@pytest.mark.parametrize("name", [".env.local", ".env.production"])
def test_keys_in_the_other_dotenv_files_are_masked(offline, name):
    text = f"name: main\nsteps: [{{id: show, run: cat {name}}}]"
    run = offline(text, files={name: f"API_KEY={ONE}\n"})
    assert run.output == "API_KEY=***" and not is_kept(run, ONE)


def test_a_printed_key_equals_its_variable_and_no_other(offline, monkeypatch):
    monkeypatch.setenv("A_TOKEN", ONE)
    monkeypatch.setenv("B_TOKEN", TWO)
    run = offline("""
        name: main
        steps:
          - {id: show, run: printenv A_TOKEN}
          - {id: a, run: echo a >> log, when: $show.output == $env.A_TOKEN}
          - {id: b, run: echo b >> log, when: $show.output == $env.B_TOKEN}
    """)
    assert run.lines() == ["a"]
