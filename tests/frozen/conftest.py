"""The tests here are never edited, so the private modules that moved get their old names."""

import sys

from squadron_gen.runtime.journal import journal, launch

sys.modules["squadron_gen.runtime.records.journal"] = journal
sys.modules["squadron_gen.runtime.records.launch"] = launch
