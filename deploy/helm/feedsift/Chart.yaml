apiVersion: v2
name: feedsift
description: Moderation workers that scale on Kafka lag, with Triton on GPU nodes
version: 0.1.0
appVersion: 0.1.0
