# yaml-language-server: $schema=../schemas/pipeline.schema.json
name: repo-report
description: Report on the health of a git repository

args:
  repo: {default: ., type: string, description: The repository to look at.}
  large-kb: {default: 200, type: number, description: A tracked file above this size is flagged.}

cwd: ${args.repo}

steps:
  - id: commit
    description: Fails early if the folder is not a repository.
    run: git log -1 --format='%h %s'

  - id: survey
    parallel:
      branches:
        files:
          - id: count-files
            run: git ls-files | wc -l
        activity:
          - id: recent-commits
            run: git rev-list --count --since='30 days ago' HEAD
        changes:
          - id: uncommitted
            run: git status --porcelain | wc -l
        sizes:
          - id: large-files
            run: |
              git ls-tree -r --long HEAD |
                awk -F '\t' -v most=${args.large-kb} \
                  '{ split($1, about, " ") } about[4] > most * 1024 { print $2 }'

  - id: markers
    description: Count the notes that people leave for later.
    loop:
      over: [TODO, FIXME, HACK]
      as: marker
      maxConcurrent: 3
      steps:
        - id: search
          run: git grep -I -w -e ${marker} -- ':!*repo?report.*' | wc -l

  - id: advice
    branch:
      conditions:
        - when: $large-files.stdout != ""
          steps:
            - id: too-large
              transform: |-
                These files are over ${args.large-kb} KB:
                ${large-files.stdout}
      default:
        - id: all-small
          transform: No tracked file is over ${args.large-kb} KB.

  - id: report
    transform: |
      Latest commit:       ${commit.stdout}
      Tracked files:       ${survey.json.files}
      Commits in 30 days:  ${survey.json.activity}
      Uncommitted changes: ${survey.json.changes}
      TODO, FIXME, HACK:   ${markers.json.0}, ${markers.json.1}, ${markers.json.2}
      ${advice.output}
