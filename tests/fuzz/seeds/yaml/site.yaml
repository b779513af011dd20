version: 1
stack:
  - module: tool
    locked: true
    allow: [a, "*.b", X=1]
    size: 2G
    ports: 80
  - {module: wall, name: second, paths: [~/x, .env], strict: yes}
  - module: absent
    control: optional
waive: ["wall:x"]
accept: [one]
syslog: true
ceilings: {read: [/srv], network: proxy, hosts: []}
