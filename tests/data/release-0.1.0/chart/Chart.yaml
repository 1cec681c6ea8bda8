apiVersion: v2
name: kubevitals
description: Tells whether a Kubernetes control plane works, and how it knows
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.21.0-0"
keywords: [prometheus, etcd, control-plane, monitoring]
