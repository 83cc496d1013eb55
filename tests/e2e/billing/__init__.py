"""What faults in metering do to an invoice, with and without the gate."""
