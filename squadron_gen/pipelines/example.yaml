# Copy this file to project-documents/user/pipelines/NAME.yaml, and keep what you need.
# Check it with `squadron run NAME --validate` and `squadron run NAME 101 --dry-run`.
name: example
description: A tour of Squadron's steps, with comments, to copy from

# The first required param is the target on the command line. Set any with --param.
params:
  slice: {description: The slice's number}
  model: {default: haiku, description: The model that does the work}
  review-model: {default: sonnet, description: The model that reviews}

# For steps that name no model. --model beats this, and every step's own.
model: haiku

steps:
  # A phase: an agent writes the document, it is reviewed, and all is committed.
  - design:
      phase: 4
      model: "{model}" # A value that is only a placeholder needs its quotes.
      review: # Or only the name of the template.
        template: slice
        model: "{review-model}"
      checkpoint: on-concerns # always, on-concerns, on-fail or never

  - loop:
      name: polish # Any step can have a name. The default is its type and position.
      max: 2
      until: review.pass # Or review.concerns_or_better, or action.success.
      on_exhaust: checkpoint # Or fail, or skip.
      commit_each_iteration: true
      steps:
        # In a loop, the last review's findings are added to the prompt.
        - dispatch:
            name: revise
            prompt: Tighten the design of slice {slice}, keeping to its scope.
            model: "{model}"

        # The same step with several models at once. Inside, {model} is the branch's.
        - fan_out:
            name: panel
            models: ["{model}", "{review-model}"] # Or pool:NAME, with n.
            fan_in: median_score # Or collect, first_pass or majority.
            inner:
              review:
                name: judge
                template: judge.slice-vs-arch
                judge: { pass_floor: 80, concerns_floor: 60 }

        # `input`, `against`, `diff` and `files` would point it at other things.
        - review:
            name: second-opinion
            template: slice
            model: "{review-model}"

        # The worse of two verdicts. See findings-addressed-cycle for the other policy.
        - gate:
            name: agreed
            policy: most-severe
            judge_from: panel
            review_from: second-opinion

  - tasks:
      phase: 5
      model: "{model}"
      review: tasks
      checkpoint: on-fail
      # Repeats this one step.
      loop: { max: 2, until: review.concerns_or_better }

  - summary:
      template: minimal-sdk # Or default, or minimal.
      emit: [stdout] # Also clipboard, rotate, file and {file: PATH}.

  # Replaces the conversation that dispatches share with a summary of it.
  - compact:
      instructions: Keep the decisions, and the paths of the documents.

  # Puts the summary from two steps back before the next dispatch.
  - summary:
      restore: true

  # Its agent may run commands, so that it can test what it writes.
  - implement:
      phase: 6
      model: "{model}"
      review: code
      checkpoint: on-fail

  # Repeats its steps for each item. The source may also be a list, or the slices of a
  # plan, as in cf.unfinished_slices("{plan}").
  - each:
      name: task-files
      source: glob("project-documents/user/tasks/{slice}-tasks.*.md")
      as: file
      on_item_failure: continue # Or stop.
      steps:
        - dispatch:
            name: tick
            prompt: In {file}, tick each task whose work you find in the code.
            model: "{model}"

  - devlog: auto # Or {mode: explicit, content: TEXT}.
