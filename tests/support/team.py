"""Scripted agents for whole pipelines: a worker who writes, and reviewers with a script."""

import json
import re
from collections import deque

from tests.support.model_server import rewrite
from tests.support.repositories import DESIGN, reply

PASS = reply("PASS")
VAGUE = ("CONCERN", "Zero is not handled", "failure-modes", DESIGN)
CONCERNS, FAIL = reply("CONCERNS", VAGUE), reply("FAIL", ("FAIL", *VAGUE[1:]))


def scored(score):
    finding = {"severity": "concern", "summary": f"Worth only {score}"}
    return json.dumps({"findings": [finding], "summary": "Judged.", "score": score})


class Team:
    """Answers by what it is asked. `asked` holds each request's role and text."""

    def __init__(self):
        self.reviews, self.rulings, self.seen = deque(), deque(), []
        self.edits = True

    def asked(self, role):
        return [seen for each, seen in self.seen if each == role]

    def prompts(self, role):
        return [seen.prompt for seen in self.asked(role)]

    def __call__(self, seen):
        if "tool_result" in json.dumps(seen.messages[-1]):
            return "Done."
        prompt = seen.prompt
        if "Answer once for each earlier finding" in prompt:
            self.seen.append(("judge", seen))
            return self.rulings.popleft()
        if "The JSON schema for your reply" in prompt:
            self.seen.append(("review", seen))
            return self.reviews.popleft() if self.reviews else PASS
        if "write" not in seen.tools:
            self.seen.append(("summary", seen))
            return f"Summary number {len(self.asked('summary'))}."
        self.seen.append(("work", seen))
        return self._work(prompt) if self.edits else "Nothing to do."

    def _work(self, prompt):
        text = f"---\nstatus: not_started\n---\n\nDraft {len(self.asked('work'))}\n"
        phase = re.search(r"^# Phase (\d)", prompt, re.MULTILINE)
        if not phase:
            return rewrite(DESIGN, text)
        if phase[1] == "6":
            return rewrite("tally/stop_words.py", "WORDS = ()\n")
        kind = {"1": "initiative-plan", "2": "arch", "4": "slice", "5": "tasks"}[
            phase[1]
        ]
        paths = re.findall(rf"project-documents/\S+\d-{kind}\.\S+\.md", prompt)
        return rewrite(paths[-1], text)
