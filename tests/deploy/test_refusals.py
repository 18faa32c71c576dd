"""What would leak a token, drop a signature or replace a person's work is refused."""

import pytest

from squadron_gen.common.errors import UserError
from squadron_gen.deploy.project_file import updated
from squadron_gen.project.programs import Invalid, Program
from squadron_gen.runtime.hosting.worker.workspace import redo_lost_work
from squadron_gen.runtime.journal.journal import Journal
from tests.support.project import write_files

SIGNED = {
    "keys": "lead ssh-ed25519 AAAAC3Nz\n",
    "ship.yaml": """
        name: ship
        signers: keys
        steps:
          - {id: go, gate: {prompt: Go?, allowSelfApproval: false, onReject: fail}}
          - {id: a, run: touch ran}
    """,
}


@pytest.mark.parametrize(
    ("rest", "why"),
    [
        (
            "steps: []\ndeploy: {packages: ['a @ git+https://me:token@example.com/a']}",
            "a user or a token",
        ),
        (
            "steps: []\ndeploy: {jobVariables: {pip_packages: [squadron-gen]}}",
            "not on PyPI",
        ),
        ("steps: [{id: a, pipeline: ship.yaml}]", "ship.yaml has signers"),
    ],
)
def test_at_compile_time(tmp_path, rest, why):
    write_files(tmp_path, {**SIGNED, "main.yaml": f"name: main\n{rest}"})
    with pytest.raises(Invalid, match=why):
        Program(tmp_path / "main.yaml")


def test_a_signed_pipeline_cannot_be_run_as_a_test(project):
    write_files(project.folder, SIGNED)
    assert "need a signature" in project.sq("run", "ship.yaml", "--test", code=1).stderr
    assert not (project / "ran").exists()


def test_a_hand_written_flow_of_the_same_name_keeps_its_entry(tmp_path):
    (file := tmp_path / "mine.py").write_text("def etl(): ...")
    with pytest.raises(UserError, match="of another flow"):
        updated(
            f"deployments: [{{name: etl, entrypoint: '{file}:etl'}}]",
            [{"name": "etl", "entrypoint": "generated/etl.py:etl"}],
        )


def test_gates_behind_lost_work_ask_again():
    journal = Journal()
    for at, (kind, address) in enumerate(
        [("gate", "before"), ("step", "work"), ("gate", "behind")]
    ):
        journal.put(kind, address, at=at)
    redo_lost_work(journal, ["work"])
    assert [
        record["address"] for record in journal.current("step", "gate").values()
    ] == ["before"]
