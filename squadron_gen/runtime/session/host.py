from squadron_gen.runtime.session.mode import *  # noqa: F403
from squadron_gen.runtime.session.mode import Clock as Host  # type: ignore # noqa: F401
