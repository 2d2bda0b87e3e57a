apiVersion: 1
providers:
  - {name: Muster, type: file, options: {path: /etc/muster}}
