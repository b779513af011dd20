# Puts the module under every stack on the machine.
version: 1
stack:
  - module: acme
