from tests.support.sample_project import (  # noqa: F401
    builders,
    home,
    plain,
    play,
    repo,
    sample,
    sq,
    team,
)
