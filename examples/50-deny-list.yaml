# A vendor's drop-in that needs no C.
version: 1
stack:
  - module: paths
    name: acme-list
    reason: Acme keeps credentials and plugins there
    hide: [~/.acme/token]
    names: [.acme-plugins]
    variables: [ACME_*]
