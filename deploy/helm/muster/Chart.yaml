apiVersion: v2
name: muster
description: Joins machines to Kubernetes clusters and monitors them
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
