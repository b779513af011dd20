%YAML 1.1
---
x-paths: &paths [a, 'b c']
x-tool: &tool {module: tool, level: low, count: !!int 3}
stack:
  - <<: [*tool]
    paths: [*paths, "d"]
    label: |
      text
...
