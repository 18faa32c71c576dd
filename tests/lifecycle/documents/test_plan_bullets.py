"""A plan's slices may be bullets."""

import pytest

from squadron_gen.lifecycle.documents.plans import read_plan, unread_lines


@pytest.mark.parametrize("bullet", "-*+")
def test_a_bullet_with_an_index_is_a_slice(bullet):
    text = f"1. [x] **(101) A**\n{bullet} [ ] **(102) Name** — About it\n"
    entry = read_plan(text)[1]
    assert (entry.index, entry.name, entry.description) == (102, "Name", "About it")
    assert (entry.status, unread_lines(text)) == ("not_started", {})


def test_a_checklist_is_not():
    text = """
- [ ] **(101) A** has to come first
1. [ ] **(101) A**
   - [ ] **Tests** pass
   - [x] Docs for (101)
- **(90) Accounts**, in another plan
"""
    assert [(entry.index, entry.description) for entry in read_plan(text)] == [
        (101, "")
    ]


def test_a_bullet_whose_index_is_not_in_bold_is_an_error():
    with pytest.raises(ValueError, match="line 1: write the index and name together"):
        read_plan("- [ ] (102) **Name**\n")
