apiVersion: v2
name: muster
description: Brings machines into Kubernetes clusters and keeps watch over them
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
