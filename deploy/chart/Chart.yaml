apiVersion: v2
name: stewardry
description: Workers and the cockpit of Stewardry, for a Temporal and a Postgres that you already run.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
