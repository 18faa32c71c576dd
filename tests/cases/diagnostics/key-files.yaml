name: key-files
steps:
  - id: publish
    spawn:
      task: Publish the package.
      allowKeyFiles: [.npmrc, "*.pem", certs/, "${args.file}"]
