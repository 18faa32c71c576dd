name: child
steps: [{id: build, run: ./build}]
outputs: {version: $build.json.version}
