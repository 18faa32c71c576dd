"""The `issue` step with a `label`."""


def test_it_lists_the_open_issues_with_that_label(forge, on_forge):
    writer = forge.writer
    for label in ("small", "large", "small", "small", "a, b"):
        writer.label(writer.open_issue(), label)
    writer.close(3)
    writer.push("side", {"file": "text\n"})
    writer.open_pull_request("side")
    writer.label(6, "small")
    steps = """
    - id: all
      loop:
        over: [small, unknown, "a, b"]
        steps: [{id: list, issue: {label: $item}}]
    """
    assert on_forge(forge, steps).output == [[1, 4], [], [5]]
