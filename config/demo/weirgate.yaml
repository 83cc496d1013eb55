# The gate of `weirgate demo` and docker-compose.yml. Both replace the addresses.
kafka:
  brokers: 127.0.0.1:9092
registry:
  url: http://127.0.0.1:8081
gates:
  usage:
    contract: usage-demo.odcs.yaml
    input: [usage.raw]
    clean: usage.validated
    quarantine: usage.quarantine
    references:
      customers: {file: ../customers.csv, grace: 500ms}
