public_url: https://driftgate.example
prices:
  house-1: {input: 2, output: 8}
metrics:
  retrieval_ms: {span: retrieve}
