"""The commands of a script are found as the shell would find them."""

import random

import pytest

from squadron_gen.syntax.commands import ships, simple_commands

SHIPPING = r"""
git push
/usr/bin/git -C site -c user.name=x --no-pager push origin HEAD
git 'push'
g\it "pu"sh
git -C "$sq_folder" push "$sq_remote"
make && git push || echo failed
cd site; GIT_TRACE=1 git push 2>&1 | tee log
>log git push
(cd site && git push) &
if ! git push; then exit 1; fi
for remote in a b; do git push $remote; done
case $1 in a|b) echo;; (c) git push;; esac
url=$(case $1 in a) echo;; esac; gh pr create --fill)
send() { git push; }; send
function send { git push; }
echo "made $(gh pr create --fill)"
echo `git push`
echo ${url:-$(gh pr create --fill)}
cat <(git push)
echo $((1 << 2)); git push
env -u HOME A=b sudo -u ci timeout -k 1 60 git push
git remote | xargs -n 1 git push
find . -name '*.whl' -exec twine upload {} \;
bash -euo pipefail -c 'cd site && git push'
sh -c "sh -c 'git push'"
bash <<< 'git push'
eval git push
trap 'git push' EXIT
ssh -p 22 build 'cd site && git push'
git submodule foreach --recursive git push
git push --dry-run && git push
gh -R team/site pr merge 7 --squash
gh pr create --title --dry-run
gh release create v1 -n notes
gh api -X PUT repos/team/site/pulls/7/merge
npm --prefix web publish
npm publish --dry-run=false
pnpm -r --filter web publish
cargo +nightly publish
python3.12 -m twine upload dist/*
uv run --with twine twine upload dist/*
uv publish
docker --context ci image push app
docker buildx build --push .
./mvnw clean deploy
./gradlew :lib:publish
""".strip().splitlines() + [
    "git \\\n  push",
    "make\r\ngit push\r\n",
    "# it's time\ngit push",
    "cat <<EOF\n$(git push)\nEOF",
    "cat <<-'EOF'\n\tit's\n\tEOF\ngit push",
    "ssh build <<'EOF'\ngit push\nEOF",
    "sudo bash <<EOF\ngit push\nEOF",
    "x=\"$(cat <<'EOF'\n1) it's\nEOF\n)\"\ngit push",
]

NOT_SHIPPING = r"""
echo git push
echo "then; git push"
echo '$(git push)'
echo "\$(git push)"
make # && git push
git commit -m "git push"
git stash push
git -C push status
git log --grep push
git merge origin/main
git push --dry-run
git push -fn origin
git push --help
command -v git push
grep -r 'npm publish' docs
for word in git push; do echo $word; done
case $1 in git) echo;; push) echo;; esac
sh -c 'echo git push'
gh pr view 7
gh pr create --dry-run
gh api repos/team/site/pulls
npm publish --dry-run
npm install publish
cargo publish -n
docker run app push
./gradlew publishToMavenLocal
""".strip().splitlines() + [
    "",
    "cat <<EOF\ngit push\nEOF",
    "cat <<'EOF'\n$(git push)\nEOF",
    "cat <<A <<B\nA\ngit push\nB",
]


@pytest.mark.parametrize("script", SHIPPING)
def test_a_script_that_ships_is_told_so(script):
    assert ships(script)


@pytest.mark.parametrize("script", NOT_SHIPPING)
def test_text_and_dry_runs_do_not_ship(script):
    assert not ships(script)


def test_words_lose_their_quotes_and_wrappers_show_what_they_run():
    script = """A=1 sudo git -C site commit -m "it's $sq_x" >log # done"""
    assert simple_commands(script) == [
        ("git", "commit", "-m", "it's $sq_x"),
        ("sudo", "git", "-C", "site", "commit", "-m", "it's $sq_x"),
    ]


def test_a_known_variable_is_one_word():
    assert ships('git "$sq_verb"', {"sq_verb": "push"})
    assert not ships('git push "${sq_flag}"', {"sq_flag": "--dry-run"})
    assert not ships('echo "$sq_text"', {"sq_text": "; git push"})


@pytest.mark.parametrize("opener", ["$(", "${", "$((", "<(", '"$(', "env ", "eval "])
def test_deep_nesting_is_read_without_running_out_of_stack(opener):
    assert ships("git push\n" + opener * 2000)


def test_a_broken_script_is_read_as_far_as_it_goes():
    pieces = [*"'\"`$(){}<>|&;#\\\n ", "<<", "case ", " in ", "esac", "sh -c ", "a"]
    chance = random.Random(0)
    for _ in range(3000):
        rest = "".join(chance.choices(pieces, k=12))
        assert ships(f"git push\n{rest}"), rest
