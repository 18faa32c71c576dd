from squadron_gen.runtime.values.environment import StepEnvironment as Place  # noqa: F401
