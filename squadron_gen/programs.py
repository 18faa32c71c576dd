"""The import path by which generated modules load a sub-pipeline at run time."""

from squadron_gen.project.programs import Program, execute_module, pipeline_file

__all__ = ["Program", "execute_module", "pipeline_file"]
