name: forge
forge: {kind: gitea, repository: shop, token: ghp_abcdef0123456789}
steps:
  - {id: issue, issue: latest}
  - {id: build, run: make}
  - {id: pr, pullRequest: {branch: main, base: main, title: "${issue.json.titel}"}}
  - {id: bare, pullRequest: {head: fix}}
  - {id: ci, wait: {checks: $pr.json.number, until: make}}
  - {id: never, wait: {every: 1m}}
  - {id: merge, merge: $build}
  - {id: other, merge: {pullRequest: "12"}}
  - {id: say, comment: {body: Done}}
