name: lost-text
args: {goal: tidy}
steps:
  - id: old
    run: git commit -m "Fixes #7"
  - id: quoted
    run: echo 'one # two'
  - id: ask
    spawn: Remove $old.stdout, to $args.goal?
  - id: issue
    spawn: Look at issue #12 first
  - id: say
    run: echo $old.stdout
  - id: versions
    loop:
      over: [3.9, 3.10]
      steps:
        - {id: try, run: tox -e $item}
        - {id: own, run: for item in a b; do echo $item; done}
  - id: fine
    spawn: Don't spend $5.50 or touch $HOME.bak, $old or ${old.stdout} # It's a comment.
  - id: also-fine
    run: old=a; echo "$old.json" "#1" # A "comment".
