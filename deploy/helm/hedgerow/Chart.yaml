apiVersion: v2
name: hedgerow
description: Online prediction with expert advice, exactly once on Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
