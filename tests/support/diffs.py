"""The risks that `squadron diff` reports."""

import re


def risks(repo, *args):
    report = repo.sq("diff", *args).stdout
    return [
        f"{t}: {w}"
        for t, w in re.findall(r"^- \*\*(.+?)\*\* in .+?: (.*)", report, re.MULTILINE)
    ]


def text(steps):
    top, steps = (steps[0], steps[1:]) if steps[0][0] != "{" else ("", steps)
    return f"name: main\n{top}\nsteps: [{', '.join(steps)}]"


def risks_of(here, old, new):
    here.write(text(old))
    here.commit()
    here.write(text(new))
    return risks(here, "main.yaml")
