"""No review is shown a key file, whichever way it is named, nor a known secret."""

import pytest

from tests.support.repositories import write

REVIEW = "- {review: {template: code, %s}}"


@pytest.fixture(autouse=True)
def keys(sample):
    write(sample, "conf/deploy.pem", "swordfish\n")
    write(sample, "conf/app.ini", "debug = on\n")
    sample.path("conf/alias.txt").symlink_to("deploy.pem")


def test_files_leaves_them_out_and_says_so(play, team, sample):
    sample.path("CLAUDE.md").unlink(missing_ok=True)
    sample.path("CLAUDE.md").symlink_to("conf/deploy.pem")
    run = play(REVIEW % "files: conf" + "\npermissions: none")
    (prompt,) = team.prompts("review")
    assert "debug = on" in prompt and "swordfish" not in prompt
    assert any("conf/alias.txt, conf/deploy.pem" in text for text in run.notices)


@pytest.mark.parametrize("key", ["files", "input", "files: conf, against"])
def test_a_review_of_one_fails_before_a_model_is_asked(play, team, key):
    run = play(REVIEW % f"{key}: conf/alias.txt")
    assert "conf/alias.txt may hold keys" in run.json["error"]
    assert team.seen == []


def test_a_known_secret_in_a_file_is_masked(play, team, sample, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-4821")
    write(sample, "conf/app.ini", "token = made-up-4821\n")
    play(REVIEW % "input: conf/app.ini" + "\nsecrets: [DEPLOY_TOKEN]")
    (prompt,) = team.prompts("review")
    assert "token = ***" in prompt and "made-up" not in prompt
